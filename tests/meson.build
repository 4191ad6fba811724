cmocka = dependency('cmocka', required: get_option('tests'))
tested_libraries = [broker, keeper, login, http, libraries]

if cmocka.found()
  subdir('unit')
endif
if cmocka.found() or get_option('libfuzzer')
  subdir('fuzz')
endif
