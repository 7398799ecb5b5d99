title: Three findings in a small world
takeaways: []
claim: >-
  Facts can be extracted only from varied text, computed with only by way of a hint, and not searched backwards.
  The published figures are the nearest: 96.6 is for multi5+permute, and 77.8 for a model tuned on both formats.
cpu: {world.people: 300, train.exposures: 60}
measures:
  extraction: {}
  even month: {task: physlm_classify}
  even month, hint: {task: physlm_classify_cot}
  inverse search: {task: physlm_inverse}
arms:
  one biography each:
    set: {train.style: single, finetune.tasks: physlm_extract}
    published: {extraction: 9.7}
  varied biographies:
    set: {train.style: fresh+permute, finetune.tasks: physlm_extract}
    published: {extraction: 96.6}
  varied and tuned without hints:
    set: {train.style: fresh+permute, finetune.tasks: physlm_classify, finetune.questions: "*.month.even"}
    published: {even month: 60.4}
  varied and tuned with hints:
    set: {train.style: fresh+permute, finetune.tasks: physlm_classify_cot, finetune.questions: "*.month.even"}
    published: {"even month, hint": 77.8}
  varied and tuned to search:
    set: {train.style: fresh+permute, finetune.tasks: physlm_inverse, finetune.questions: "*work_city.name"}
    published: {inverse search: 0.0}
