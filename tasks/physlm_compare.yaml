include: _probe.yml
task: physlm_compare
tag: [physlm_facts, physlm_bench]
