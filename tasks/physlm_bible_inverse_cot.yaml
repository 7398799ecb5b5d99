include: _probe.yml
task: physlm_bible_inverse_cot
tag: [physlm_texts, physlm_bench]
