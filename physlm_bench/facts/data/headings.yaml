# What the headings of a user's table mean. Each is written as its key: in lower case, with underscores.
triples:
  - [subject, subj, sub, s, head, h, head_entity, entity, entity1, entity_1, source, sub_label, subject_label, name]
  - [relation, rel, r, relationship, predicate, pred, p, property, attribute, relation_label, predicate_label]
  - [object, obj, o, tail, t, tail_entity, value, entity2, entity_2, target, obj_label, object_label]
first_names: [first_name, firstname, given_name, forename]
last_names: [last_name, lastname, family_name, surname]
# The last word of a heading over names, identifiers or places in an order.
names: [name, title, fullname, label]
ids: [id, uuid, guid, key, index, idx, "no", nr, number]
ranks: [rank, ranking, rk, pos, position, place]
# A column that only counts the rows is left out under these.
counters: ["no", nr, number, s_no, sr_no, sl_no, index, idx, row, row_number, rownames, unnamed_0]
# Whole numbers under a heading that ends so are never added or subtracted.
codes: [zip, zipcode, postcode, code, fips, isbn, ean, upc, sku, phone, sex, gender]
# Under these, an identifier is that of another row.
links: [manager, supervisor, boss, mentor, parent, father, mother, spouse, predecessor, successor, reports_to]
years: [year, yr]
# Under these, whole numbers are years if all could be.
times: [date, time, season, start, end, since, birth, death, release, launch, debut, inception, discovery, vintage]
# Under these, and those below, 0 and 1 are numbers.
counts: [count, number, num, n, total, qty, quantity, stock, score, gold, silver, bronze, sex, gender]
# These are asked as "the number of".
counted: [cylinders, doors, seats, gears, employees, students, members, children, inhabitants, visitors, passengers,
  goals, wins, losses, draws, games, points, medals, votes, pages, episodes, seasons, rooms, bedrooms, bathrooms, floors,
  calories, moons, legs, deaths, cases, downloads, views, reviews]

# A heading that names an event, and the noun for its date or year.
events:
  {born: birth, died: death, founded: founding, established: founding, released: release, launched: launch,
   opened: opening, closed: closing, built: construction, published: publication, discovered: discovery,
   created: creation, hired: hiring, joined: joining, introduced: introduction, completed: completion,
   elected: election, retired: retirement, inducted: induction, graduated: graduation}
# Headings and relations that are verbs, and short forms.
nouns:
  {born: birthplace, born_in: birthplace, died_in: place of death, lives_in: place of residence, located_in: location,
   based_in: base, headquartered_in: headquarters, made_in: place of manufacture, works_for: employer,
   works_at: workplace, reports_to: manager, managed_by: manager, married_to: spouse, studied_at: alma mater,
   educated_at: alma mater, graduated_from: alma mater, plays_for: team, citizen_of: citizenship, speaks: language,
   directed_by: director, written_by: author, founded_by: founder, owned_by: owner, made_by: maker,
   created_by: creator, published_by: publisher, produced_by: producer, discovered_by: discoverer,
   developed_by: developer, instance_of: kind, "no": number, nr: number, yr: year, dob: date of birth,
   cyl: number of cylinders, pop_density: population density, life_exp: life expectancy}
# Short forms that mean one thing wherever they stand, and those that do so as the last word over numbers.
short:
  {abbr: abbreviation, abbrev: abbreviation, addr: address, amt: amount, avg: average, dept: department, desc: description,
   descr: description, freq: frequency, lang: language, mfr: manufacturer, mgr: manager, pct: percentage, qty: quantity,
   percap: per capita}
short_amounts:
  {accel: acceleration, cnt: count, cyl: cylinders, diff: difference, displ: displacement, elev: elevation, ht: height,
   lat: latitude, len: length, lng: longitude, lon: longitude, perc: percentage, pop: population, temp: temperature,
   wt: weight, yrs: years}
initials:
  {bmi: BMI, ceo: CEO, co2: CO2, cpi: CPI, cpu: CPU, eu: EU, fips: FIPS, gdp: GDP, gni: GNI, gnp: GNP, gpa: GPA, gpu: GPU,
   hdi: HDI, hp: HP, iata: IATA, icao: ICAO, id: ID, imdb: IMDb, iq: IQ, isbn: ISBN, iso: ISO, mpg: MPG, msrp: MSRP, os: OS,
   rpm: RPM, sku: SKU, ssd: SSD, uk: UK, url: URL, usa: USA}
# A heading of these adjectives and verbs alone is no noun, and is quoted.
adjectives: [red, green, blue, yellow, white, black, brown, gold, silver, bronze, male, female, young, old, adult, single,
  urban, rural, domestic, foreign, national, international, local, public, private, financial, industrial, residential,
  commercial, agricultural, medical, military, verbal, violent, dead, missing, active, high, low, small, large, new, other,
  asian, african, american, european, hispanic, indian, native, nonwhite, catholic, protestant, democratic, republican,
  positive, negative, annual, monthly, daily, overall, offensive, defensive, special, eats, contains, includes, employs]
# Over numbers, a heading without a unit, a count or one of these words is quoted too.
quantities: [abundance, acceleration, albedo, altitude, amount, angle, area, assets, attack, average, balance, budget,
  capital, change, charge, circumference, class, coefficient, concentration, consumption, content, cost, count, coverage,
  current, day, debt, defence, defense, deficit, degree, depth, deviation, diameter, dimension, discount, displacement,
  dose, earnings, edition, elevation, emissions, energy, enrollment, enrolment, error, expectancy, expenditure, expenses,
  exports, factor, fare, fee, floor, force, fraction, gap, generation, grade, gradient, gross, group, growth, heat, height,
  horsepower, imports, income, inflation, length, level, life, limit, load, loss, margin, mass, max, maximum, mean, median,
  memory, mileage, min, minimum, modulus, month, output, pay, per, percent, percentage, period, perimeter, point,
  population, power, precipitation, premium, pressure, price, production, profit, proportion, radius, rain, rainfall,
  range, rate, rating, ratio, resolution, revenue, salary, sales, score, share, size, slope, span, speed, spending, stock,
  storage, strength, sum, tax, temperature, tier, torque, total, turnout, turnover, type, unemployment, value, version,
  voltage, volume, wage, wavelength, wealth, week, weight, width, wingspan, worth, yield]
singulars: [series, species, news, lens, means, diabetes, headquarters, maths, proceeds, "yes"]
# These units need no brackets, and nor does one of time after a duration.
bare_units: [m, m2, km2, mph]
durations: [age, duration, runtime, time]
time_units: [years, days, hours, minutes, mins, seconds, secs]
prepositions: [of, in, by, to, at, for, from, with, "on", after, against]
# Any other heading that ends in a preposition.
relation:
  passive: {extract: "What is {name} {words}?", clue: "is {words} {value}"}
  role: {extract: "What is {name} the {words}?", clue: "is the {words} {value}"}
  active: {extract: "{name} {words} what?", clue: "{words} {value}"}
earlier:
  - Which has the earlier {words}, {name} or {other}?
  - Whose {words} is earlier, that of {name} or that of {other}?
  - Which comes earlier by {words}, {name} or {other}?

# The question for a column of 0 and 1: the first whose pattern fits the heading's words.
truths:
  survived: Did {name} survive?
  died|dead: Did {name} die?
  won|win: Did {name} win?
  (pass|fail|churn)ed: Did {name} \1?
  (?:is )?(smoker|member|winner|student|veteran|citizen|manager|capital|sequel|holiday|library): Is {name} a \1?
  (is|was|can) (.+): \1 {name} \2?
  has ((?:an? .+)|.+s|wifi|parking|internet|insurance): Does {name} have \1?
  has ((?!uni|eu)[aeiou].*): Does {name} have an \1?
  has (.+): Does {name} have a \1?
  (in .+|on .+|\w{3,}(?:ed|ive|able|ible|ary|ous|ful|less|proof|locked)|\w+ free|male|female|foreign|domestic|public|private|urban|rural|open|vegan|vegetarian|organic|electric|automatic|manual|remote|online|extinct|alive|coastal|paid|used|sold|new): Is {name} \1?
  (.+): Is "\1" true of {name}?
