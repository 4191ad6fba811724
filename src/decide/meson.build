sources = files(
  'audit.c',
  'decide.c',
  'grants.c',
  'prompt.c',
  'question_text.c',
  'questions.c',
  'refusals.c',
  'summary.c',
)
