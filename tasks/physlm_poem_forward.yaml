include: _probe.yml
task: physlm_poem_forward
tag: [physlm_texts, physlm_bench]
