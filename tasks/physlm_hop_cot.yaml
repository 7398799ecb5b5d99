# Generated from the task's declaration. A file that includes it may give the task a new name.
class: !function physlm_bench.integrations.lm_eval.task.LMEvalTask
task: physlm_hop_cot
physlm_task: physlm_hop_cot
tag: [physlm_facts, physlm_bench]
output_type: generate_until
