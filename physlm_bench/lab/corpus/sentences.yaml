# What stands between a subject and a value in a biography. A small world uses the first ten of each list.
# Append only: a change here changes every corpus, and what capacity measures on stored checkpoints.

birth_date: [
  was born on, came into the world on, has a birthday that dates from, entered life on, first saw daylight on,
  drew a first breath on, arrived in the family on, began life on, was delivered on, has the birth date,
  joined the living on, was welcomed as a newborn on, started out in life on, counts the years from,
  has been alive since, was brought into the world on, made a first appearance on, was added to the family on,
  is recorded as born on, holds a birth certificate dated, became the newest of the family on,
  gave a first cry on, has an age reckoned from, celebrates a birth on, was a newborn on,
  set out on life on, lists the date of birth as, opened two eyes to the world on, came to be on,
  is known to have been born on]
birth_city: [
  was born in, hails from, is a native of, has roots in, comes from, began life in, has the birthplace,
  was a newborn in, first lived in, has the home town, entered the world in, was delivered in,
  spent the first days of life in, has origins in, drew a first breath in, was welcomed into the world in,
  has a birth certificate from, started out as a baby in, was cradled in, is originally from,
  lists the place of birth as, is by birth from, traces a beginning to, was an infant in,
  came to be in, names as a birthplace, is recorded as born in, first saw daylight in,
  has the native city, took a first look at the world in]
university: [
  attended, studied at, graduated from, earned a degree at, was enrolled at, took classes at, was educated at,
  holds a diploma from, went to college at, was a student at, finished a degree at, sat exams at,
  spent the student years at, was admitted to, counts among the graduates of, heard lectures at,
  matriculated at, was taught by the faculty of, received a higher education at, has the alma mater,
  lived on the campus of, completed the coursework at, was awarded a degree by, wrote a thesis at,
  belonged to the student body of, pursued a degree at, got a diploma at, chose to study at,
  earned credits at, left with a degree from]
major: [
  majored in, specialized in, took a degree in, concentrated on, studied the field of, was trained in,
  focused on, read for a degree in, chose the subject, has a background in, wrote a thesis on, sat exams in,
  took most courses in, declared a major in, gave the college years to, was schooled in, earned a diploma in,
  followed a program in, became versed in, picked the discipline of, graduated in, did coursework in,
  learned the methods of, has the academic field, was a student of, heard lectures on, qualified in,
  built up knowledge of, settled on a major in, completed studies in]
employer: [
  worked for, was employed by, had a job with, was hired by, joined the staff of, built a career with,
  drew a salary from, held a post with, was on the payroll of, served the company, took a position with,
  signed a contract with, was recruited by, had the employer, earned a living with, was a staff member of,
  accepted an offer from, did work on behalf of, belonged to the workforce of, filled a role with,
  reported to managers of, spent the working years with, was engaged by, found employment with,
  was paid by, wore the badge of, was part of the team of, gained experience with, was taken on by,
  made a career with]
work_city: [
  worked in, had an office in, was based in, held a job in, went to work in, was posted to, earned a living in,
  had a desk in, commuted to, was stationed in, built a career in, spent the working days in,
  had a workplace in, was employed in, did the job in, reported for work in, took a position in,
  met colleagues in, filled a role in, had the place of work, clocked in each day in, was assigned to an office in,
  found employment in, carried out duties in, spent the working years in, drew a salary in,
  had a professional base in, served an employer in, went on the job in, kept office hours in]

# For any other attribute.
generic: [
  "has the {noun}", "is listed with the {noun}", "is described by the {noun}", "comes with the {noun}",
  "is on record with the {noun}", "has as its {noun}", "is known for the {noun}", "carries the {noun}",
  "goes with the {noun}", "is entered under the {noun}"]
