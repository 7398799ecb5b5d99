# Published figures, in percent. `task` and `question` name ours that comes nearest; it is not the same test.
source: Allen-Zhu and Li, Physics of Language Models, Part 3.2 (arXiv 2309.14402)
note: Published by the authors, on other items and prompts, which they did not release. Context only; never ranked.
models: [GPT-3.5, GPT-4]
facts: [core, famous, pantheon]
figures:
  - label: Birth date, 4,779 celebrities
    task: physlm_extract
    question: birth_date
    percent: {GPT-4: 99}
  - label: Born in an even month
    task: physlm_classify
    question: birth_date.month.even
    percent: {GPT-4: 50.7}
  - label: Born earlier, both in 1900-1910
    task: physlm_compare
    question: birth_date.earlier_10y
    percent: {GPT-4: 52.3}
  - label: Born earlier, both in 1900-1950
    task: physlm_compare
    question: birth_date.earlier_50y
    percent: {GPT-4: 71.1}
  - label: Born earlier, any two
    task: physlm_compare
    question: birth_date.earlier
    percent: {GPT-4: 81.6}
  - label: Pride and Prejudice, next sentence
    task: physlm_austen_forward
    question: pride_and_prejudice
    percent: {GPT-3.5: 14.4, GPT-4: 65.9}
  - label: Pride and Prejudice, previous sentence
    task: physlm_austen_inverse
    question: pride_and_prejudice
    percent: {GPT-3.5: 0.5, GPT-4: 0.8}
  - label: Sense and Sensibility, next sentence
    task: physlm_austen_forward
    question: sense_and_sensibility
    percent: {GPT-3.5: 5.4, GPT-4: 40.2}
  - label: Sense and Sensibility, previous sentence
    task: physlm_austen_inverse
    question: sense_and_sensibility
    percent: {GPT-3.5: 0.3, GPT-4: 0.9}
  - label: Persuasion, next sentence
    task: physlm_austen_forward
    question: persuasion
    percent: {GPT-3.5: 4.3, GPT-4: 33.9}
  - label: Persuasion, previous sentence
    task: physlm_austen_inverse
    question: persuasion
    percent: {GPT-3.5: 0.07, GPT-4: 0.5}
  - label: Northanger Abbey, next sentence
    task: physlm_austen_forward
    question: northanger_abbey
    percent: {GPT-3.5: 5.5, GPT-4: 41.0}
  - label: Northanger Abbey, previous sentence
    task: physlm_austen_inverse
    question: northanger_abbey
    percent: {GPT-3.5: 0.6, GPT-4: 0.9}
  - label: Emma, next sentence
    task: physlm_austen_forward
    question: emma
    percent: {GPT-3.5: 7.2, GPT-4: 42.7}
  - label: Emma, previous sentence
    task: physlm_austen_inverse
    question: emma
    percent: {GPT-3.5: 0.8, GPT-4: 0.6}
  - label: Mansfield Park, next sentence
    task: physlm_austen_forward
    question: mansfield_park
    percent: {GPT-3.5: 5.5, GPT-4: 31.7}
  - label: Mansfield Park, previous sentence
    task: physlm_austen_inverse
    question: mansfield_park
    percent: {GPT-3.5: 0.7, GPT-4: 0.3}
  - label: Poem, next line
    task: physlm_poem_forward
    question: line
    percent: {GPT-3.5: 33.0, GPT-4: 66.5}
  - label: Poem, previous line
    task: physlm_poem_inverse
    question: line
    percent: {GPT-3.5: 2.1, GPT-4: 7.3}
  - label: Idiom, character 1
    task: physlm_idiom
    question: position1
    percent: {GPT-3.5: 9.4, GPT-4: 17.6}
  - label: Idiom, character 2
    task: physlm_idiom
    question: position2
    percent: {GPT-3.5: 29.5, GPT-4: 36.1}
  - label: Idiom, character 3
    task: physlm_idiom
    question: position3
    percent: {GPT-3.5: 32.0, GPT-4: 76.7}
  - label: Idiom, character 4
    task: physlm_idiom
    question: position4
    percent: {GPT-3.5: 56.7, GPT-4: 90.6}
