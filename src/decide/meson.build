sources = files('audit.c', 'prompt.c', 'question_text.c', 'questions.c', 'refusals.c', 'summary.c')
