nettle = dependency('nettle', version: '>= 3.7', include_type: 'system')

sources = files(
  'checkpoint.c',
  'content.c',
  'left_out.c',
  'listing.c',
  'pack.c',
  'pack_index.c',
  'pack_recovery.c',
  'pack_write.c',
  'roots.c',
  'scan.c',
  'store.c',
  'take.c',
  'trim.c',
)
