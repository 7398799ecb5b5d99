include: _probe.yml
task: physlm_classify_open
tag: [physlm_facts, physlm_bench]
