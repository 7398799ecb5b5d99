include: _probe.yml
task: physlm_bible_forward
tag: [physlm_texts, physlm_bench]
