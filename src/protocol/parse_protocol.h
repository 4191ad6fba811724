/*
 * What agentjail asks of agentjail-parse. A question is bytes that a jail may have written, with
 * some arguments. The answer is a list of strings, or nothing if the bytes are malformed.
 */
#pragma once

#define AJ_PARSE_QUESTION_TYPE "(ayaay)"
#define AJ_PARSE_ANSWER_TYPE "maay"
#define AJ_PARSE_INDEX_WINDOW (256 << 10) /* only the last one is shorter */

/* Each comment gives the arguments, and after the arrow the answer. */
typedef enum {
    AJ_PARSE_CONFIG,      /* → a key and a value for each setting, in the file's order */
    AJ_PARSE_CONFIG_EDIT, /* a key and its new values → the new text */
    AJ_PARSE_INDEX_NAMES, /* the hash length → the names, up to the first malformed entry */
    AJ_PARSE_INDEX_FIND, /* the hash length and paths → a name, mode, size and id for each entry */
    AJ_PARSE_INDEX_DIGEST, /* the hash length → a digest of what is staged */
    AJ_PARSE_PACKED,       /* → a name and an id for each ref in packed-refs */
    AJ_PARSE_PACKED_EDIT,  /* sorted names, each with its new id or with "" → the new text */
    AJ_PARSE_IGNORE,       /* paths → one string, with each one's AjIgnoreVerdict as a digit */
    AJ_PARSE_URL,         /* → the scheme, the host, ":PORT" or "", and a callback's port or "" */
    AJ_PARSE_SSH_REQUEST, /* → one string: its AjSshRequestKind as a digit, then a name to show */
    /*
     * The input is an index and then another. The hash length; the length of the first → "MODE ID
     * NAME" for each of its entries that the second lacks
     */
    AJ_PARSE_INDEX_ENTRIES,
    AJ_PARSE_REFTABLE, /* → a name and a value for each ref; the value of a deleted one is "" */
    /*
     * The input is the jail's version of a settings file. Its name; "known", or "" if the base is
     * not; the base; the host's version; bookkeeping patterns → the merged text; "conflict" or ""
     */
    AJ_PARSE_MERGE,
    /* The project; its main checkout; members of the JSON input → it without others' entries */
    AJ_PARSE_OTHER_PROJECTS,
    /*
     * The input is the jail's version of a redacted file. The text that it was shown; the real text
     * → the input with the real lines, unless it has changed one that has a placeholder
     */
    AJ_PARSE_UNREDACT,
    /*
     * The input is a window of an index. The hash length; a file's name; the position from the
     * previous answer, or "" → the bytes used; the next position, or "" at the end; the directory
     * of each entry, and that file if it is there
     */
    AJ_PARSE_INDEX_DIRECTORIES,
    /*
     * → for each line of a reflog: the new id; the branch that was left or stashed on, or ""; the
     * line from the new id on
     */
    AJ_PARSE_REFLOG,
    AJ_PARSE_INDEX_SAFETY, /* the hash length → "safe", if no entry leads out of the checkout */
    /* The hash length and "MTIME SIZE NAME" for some files → as AJ_PARSE_INDEX_FIND */
    AJ_PARSE_INDEX_UNCHANGED,
    /*
     * A format; the file's path; the placeholders whose secrets are to stay → the number of a
     * malformed line; or "", the text with placeholders, and the strings below for each secret. It
     * stops after AJ_REDACT_MAX_SECRETS and one more.
     */
    AJ_PARSE_REDACT,
    /*
     * The input is a login file, and the last arguments are its descriptions (protocol/login.h).
     * Its path → the text with placeholders; each login
     */
    AJ_PARSE_LOGIN_READ,
    AJ_PARSE_LOGIN_STORE, /* "replace" or ""; a login with the members to write → the new text */
    /*
     * The input is the jail's copy. The host's text with placeholders, or ""; the stems of the
     * logins made in the jail → the new copy, or ""; "own" if the input has a real secret, or ""
     */
    AJ_PARSE_LOGIN_MERGE,
    AJ_PARSE_GRANT, /* the input is a subject. A section; a value → that subject and value */
    /*
     * "instructions" or "script"; or "json" or "toml", the project, its main checkout, and patterns
     * of members that each start with a tag → what the input names, each after its AjSetupTag
     */
    AJ_PARSE_SETUP,
    AJ_PARSE_CONVERSATION, /* names of members → the first string that each has, or "" */
    AJ_PARSE_KIND_COUNT,
} AjParseKind;

typedef enum {
    AJ_SETUP_VARIABLE = 'v',  /* NAME=VALUE, which the settings give to every command */
    AJ_SETUP_MEMBER = 'm',    /* the member that the strings after it come from */
    AJ_SETUP_DIRECTORY = 'd', /* a command's working directory */
    AJ_SETUP_WORD = 'w',      /* a command, one of its arguments, or a word of a script */
    AJ_SETUP_PART = 'p',      /* a word that a shell would find in one of those */
    AJ_SETUP_USED = 'u',      /* a command's output file, or a path in its variables */
    AJ_SETUP_PATH = 'f',
    AJ_SETUP_SERVER = 's',
} AjSetupTag;

#define AJ_REDACT_MAX_SECRETS 1000

/* Those after the value may be "". */
enum {
    AJ_REDACT_NAME,
    AJ_REDACT_PLACEHOLDER,
    AJ_REDACT_VALUE,
    AJ_REDACT_KEY,      /* the last part of its name, if that may bind it */
    AJ_REDACT_HEADER,   /* the header that carries it */
    AJ_REDACT_OWN_URL,  /* the URL whose user or password it is */
    AJ_REDACT_NEAR_URL, /* a URL in its section's name or in a setting beside it */
    AJ_REDACT_STRING_COUNT,
};
