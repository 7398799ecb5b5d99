include: _probe.yml
task: physlm_austen_forward
tag: [physlm_texts, physlm_bench]
