include: _probe.yml
task: physlm_dual
tag: [physlm_facts, physlm_bench]
