include: _probe.yml
task: physlm_classify
tag: [physlm_facts, physlm_bench]
