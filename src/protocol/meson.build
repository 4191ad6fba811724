sources = files(
  'channel.c',
  'frame.c',
  'helper.c',
  'login.c', 'message.c',
  'parse_client.c',
  'request.c',
)
