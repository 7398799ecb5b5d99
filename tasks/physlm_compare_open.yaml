include: _probe.yml
task: physlm_compare_open
tag: [physlm_facts, physlm_bench]
