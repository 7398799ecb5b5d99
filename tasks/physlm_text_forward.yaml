# Generated from the task's declaration. A file that includes it may give the task a new name.
class: !function physlm_bench.integrations.lm_eval.task.LMEvalTask
task: physlm_text_forward
physlm_task: physlm_text_forward
tag: [physlm_own_text]
output_type: generate_until
