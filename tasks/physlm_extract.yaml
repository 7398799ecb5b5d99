include: _probe.yml
task: physlm_extract
tag: [physlm_facts, physlm_bench]
