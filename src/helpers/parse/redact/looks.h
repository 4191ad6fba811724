/* What a name or a value looks like. A value is given by its start and its end. */
#pragma once

#include <glib.h>

#define AJ_ALPHANUMERIC G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS
#define AJ_HEX G_CSET_DIGITS "abcdefABCDEF"

typedef enum {
    AJ_NAME_ORDINARY,
    AJ_NAME_SUSPECT, /* it has a word such as KEY or AUTH, as in sort-key and SECRET_KEY_BASE */
    AJ_NAME_SECRET,  /* it ends in a word such as TOKEN or PASSWORD */
} AjNameRank;

AjNameRank aj_rank_name(const char *name);

/* Whether it is a letter, a digit, "_" or "-". */
static inline gboolean aj_is_word_character(char character)
{
    return g_ascii_isalnum(character) || character == '_' || character == '-';
}

/* Skips such characters. With so large a set, strspn() is many times slower. */
static inline const char *aj_skip_word(const char *at)
{
    while (aj_is_word_character(*at))
        at++;
    return at;
}

/* Whether the value's characters are all from `set`. */
gboolean aj_consists_of(const char *start, const char *end, const char *set);

/* Whether it is a number, a few words or a path. */
gboolean aj_looks_harmless(const char *start, const char *end);

/* Whether it is no secret under any name: a flag, a version, a reference or a file's path. */
gboolean aj_looks_inert(const char *start, const char *end);

/* Whether it is one long run of hex, base64 or the like. */
gboolean aj_looks_random(const char *start, const char *end);

/* Whether it is a JWT, or a token with a well-known prefix. */
gboolean aj_looks_like_token(const char *start, const char *end);

/* The length of a JWT's header and payload with their dots, or 0 if `text` is no JWT. */
gsize aj_jwt_claims_length(const char *text);
