cmocka = dependency('cmocka', required: get_option('tests'))
tested_libraries = [broker, keeper, supervisor, learn, review, guard, store, jail, git, policy, filters, common]

if cmocka.found()
  subdir('unit')
endif
if cmocka.found() or get_option('libfuzzer')
  subdir('fuzz')
endif
