include: _probe.yml
task: physlm_inverse
tag: [physlm_facts, physlm_bench]
