# The attributes of the default facts, by domain. `wordings` takes the names under `generic` in tasks/wordings.yaml.
people:
  - {name: birth_date, type: date}
  - {name: birth_city}
  - name: birth_country
    noun: country of birth
    link: countries
    hops: [capital]
    wordings:
      extract: ["In which country was {name} born?", "What is the country of birth of {name}?"]
      clue: ["was born in {value}"]
      bridge: ["the country where {name} was born"]
elements:
  - name: symbol
    noun: chemical symbol
    wordings:
      stated: ["The chemical symbol of {name} is {value}"]
  - name: atomic_number
    type: integer
    wordings:
      stated: ["The atomic number of {name} is {value}"]
countries:
  - name: capital
    wordings:
      extract: ["What is the capital of {name}?", "Which city is the capital of {name}?", "Name the capital of {name}."]
      stated: ["The capital of {name} is {value}"]
books:
  - name: author
    person: true
    link: people
    hops: [birth_date.year, birth_city]
    wordings:
      extract: ["Who wrote {name}?", "Who is the author of {name}?", "Name the author of {name}."]
      clue: ["was written by {value}"]
  - name: publication_year
    type: integer
    amount: false
    noun: year of first publication
    wordings:
      extract: ["In which year was {name} first published?"]
      clue: ["was first published in {value}"]
      which: ["Which was first published earlier, {name} or {other}?"]
