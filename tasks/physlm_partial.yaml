include: _probe.yml
task: physlm_partial
tag: [physlm_facts, physlm_bench]
