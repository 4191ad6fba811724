/* Reads git's packs: see gitformat-pack(5). Ids are in lower-case hex, of either length. */
#pragma once

#include "common/bytes.h"

typedef struct AjPack AjPack;

AjPack *aj_pack_new(GBytes *index, GBytes *data);
/* `index` is the path of an .idx file in `directory`. Returns NULL if a file cannot be read. */
AjPack *aj_pack_open(int directory, const char *index);
void aj_pack_free(AjPack *pack);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjPack, aj_pack_free)

gboolean aj_pack_has(const AjPack *pack, const char *id);

/* Returns the object as it is hashed, "TYPE SIZE\0CONTENT", or NULL. Its hash is not checked. */
GString *aj_pack_read(AjPack *pack, const char *id);

/* Whether git would find each object that the index lists, and each matches its id. */
gboolean aj_pack_is_sound(AjPack *pack, gsize hash_length);

/* These four serve loose objects too. */

/* Maps a regular file, or returns NULL. */
GBytes *aj_object_file_map(int directory, const char *path);
/* Takes one zlib stream from `input`, and appends its content to `output`, up to 512 MiB. */
gboolean aj_object_inflate(AjBytes *input, GString *output);
/* Hashes `start`, and then the content of one zlib stream from `rest`. Either may be NULL. */
gboolean aj_object_has_id(const GString *start, AjBytes *rest, const char *id);
AjBytes aj_object_content(const GString *object);
