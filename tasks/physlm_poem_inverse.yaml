include: _probe.yml
task: physlm_poem_inverse
tag: [physlm_texts, physlm_bench]
