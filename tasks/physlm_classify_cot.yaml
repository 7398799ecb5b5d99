include: _probe.yml
task: physlm_classify_cot
tag: [physlm_facts, physlm_bench]
