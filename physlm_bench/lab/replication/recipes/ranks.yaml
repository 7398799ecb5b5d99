title: Fine-tuning by rank
takeaways: [2]
claim: A model that recites plain biographies cannot be tuned to answer about them, at any rank.
set: {train.style: single, finetune.tasks: physlm_extract}
measures:
  extraction: {}
  on train people: {half: train}
  recited: {kind: recital}
arms:
  rank 2 and embedding frozen:
    set: {finetune.rank: 2, finetune.embedding_rank: 0}
    published: {extraction: 5.7, on train people: 18.6}
  rank 2 and embedding 16:
    set: {finetune.rank: 2, finetune.embedding_rank: 16}
    published: {extraction: 9.7, on train people: 21.2}
  rank 8 and embedding 32:
    set: {finetune.rank: 8, finetune.embedding_rank: 32}
    published: {extraction: 10.5, on train people: 23.7}
  rank 32 and embedding 64:
    set: {finetune.rank: 32, finetune.embedding_rank: 64}
    cpu: {finetune.lr: 3.0e-3}
    published: {extraction: 9.5, on train people: 30.6}
  all weights:
    set: {finetune.method: full}
    cpu: {finetune.lr: 3.0e-3, finetune.steps: 1200}
    published: {extraction: 7.5, on train people: 98.9}
