include: _probe.yml
task: physlm_bible_inverse
tag: [physlm_texts, physlm_bench]
