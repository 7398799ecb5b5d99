# Generated from the task's declaration. A file that includes it may give the task a new name.
class: !function physlm_bench.integrations.lm_eval.task.LMEvalTask
task: physlm_tail
physlm_task: physlm_tail
tag: [physlm_bench]
output_type: generate_until
