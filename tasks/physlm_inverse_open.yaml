include: _probe.yml
task: physlm_inverse_open
tag: [physlm_facts, physlm_bench]
