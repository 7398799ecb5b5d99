include: _probe.yml
task: physlm_austen_inverse
tag: [physlm_texts, physlm_bench]
