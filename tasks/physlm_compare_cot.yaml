include: _probe.yml
task: physlm_compare_cot
tag: [physlm_facts, physlm_bench]
