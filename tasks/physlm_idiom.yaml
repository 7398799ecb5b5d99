include: _probe.yml
task: physlm_idiom
tag: [physlm_texts, physlm_bench]
