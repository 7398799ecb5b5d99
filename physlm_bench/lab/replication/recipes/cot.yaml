title: Chain of thought in training and at test
takeaways: [9]
claim: >-
  A model computes with a fact only if it states it first, even when it was trained with hints. The published
  figures are for its fewest train people: 2,500 (month) and 10,000 (major). With all 50,000, as at our paper
  scale, it reports 95.3 and 31.6 without hints, and 99.5 and 99.3 with them.
set: {finetune.questions: "birth_date.month.even,major.mod5"}
cpu: {train.style: fresh+permute, finetune.steps: 800}
paper: {train.style: multi5+permute, finetune.rank: 16, finetune.lr: 1.0e-3}
measures:
  even month: {task: physlm_classify, questions: "*.even"}
  even month, hint: {task: physlm_classify_cot, questions: "*.even"}
  major mod 5: {task: physlm_classify, questions: "*.mod5"}
  major mod 5, hint: {task: physlm_classify_cot, questions: "*.mod5"}
arms:
  tuned without hints:
    set: {finetune.tasks: physlm_classify}
    published: {even month: 60.4, major mod 5: 23.6}
  tuned with hints:
    set: {finetune.tasks: physlm_classify_cot}
  tuned on both:
    set: {finetune.tasks: physlm_classify, finetune.hints: true}
    published: {even month: 65.2, "even month, hint": 77.8, major mod 5: 24.1, "major mod 5, hint": 86.4}
