sources = files(
  'audit.c',
  'decide.c',
  'grants.c',
  'notification.c',
  'outdated.c',
  'prompt.c',
  'question_text.c',
  'questions.c',
  'refusals.c',
  'remembered.c',
  'summary.c',
)
