/*
 * A file as the redactor sees it: a list of fields, each decoded, with the place of every decoded
 * byte in the file. So a part of a value can be replaced without knowing how to write its format.
 */
#pragma once

#include <glib.h>

/*
 * A key, with the table that it is in. The root has no parent and an empty key. A key that begins
 * with "#" is judged like the same key without it, but binds its secret to no host.
 */
typedef struct AjName {
    const struct AjName *parent;
    const char *url; /* the one that npm writes in a key, as in //host/:_authToken; or NULL */
    char key[];
} AjName;

typedef enum {
    AJ_FIELD_VALUE,
    AJ_FIELD_ITEM,   /* of an array, whose name it has */
    AJ_FIELD_NUMBER, /* what replaces it must be a number too */
    AJ_FIELD_KEY,    /* a key's own text, which may be a URL */
    AJ_FIELD_SCRIPT,
    AJ_FIELD_CODE, /* in a language whose strings have quotes */
    AJ_FIELD_COMMENT,
} AjFieldKind;

typedef struct {
    AjFieldKind kind;
    const AjName *name;
    const char *start; /* in the file */
    const char *end;
    GString *text;
} AjField;

/* What a byte of the file is to its field. */
enum {
    AJ_BYTE_SYNTAX, /* a quote, say; it stays when the text around it is replaced */
    AJ_BYTE_ESCAPE, /* it belongs to the next decoded byte */
    AJ_BYTE_TEXT,   /* it stands for one decoded byte */
};

typedef struct {
    const char *text;
    const char *at; /* the reader's position, and after a failure the place of the mistake */
    guint8 *roles;  /* for each byte of `text` */
    const AjName *root;
    GPtrArray *fields; /* AjField, in the file's order */
    GPtrArray *names;
} AjDocument;

/* Does not copy the text. */
AjDocument *aj_document_new(const char *text);
void aj_document_free(AjDocument *document);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AjDocument, aj_document_free)

AjName *aj_document_name(AjDocument *document, const AjName *parent, const char *key, gsize length);

/* Begins an empty field at the reader's position. */
AjField *aj_document_begin(AjDocument *document, AjFieldKind kind, const AjName *name);

/* Both add to the last field, and move on by `length`. `decoded` is no longer than that. */
void aj_document_take(AjDocument *document, gsize length);
void aj_document_take_escape(AjDocument *document, gsize length, const char *decoded);

/* Makes a field of the next `length` bytes. */
void aj_document_add(AjDocument *document, AjFieldKind kind, const AjName *name, gsize length);

/* Takes the text up to `end`, and decodes the backslash escapes of JSON, TOML and dotenv files. */
void aj_document_take_escaped(AjDocument *document, const char *end);

/* The readers. Each returns FALSE if the text is not in its format. */
typedef gboolean AjReader(AjDocument *document);
AjReader aj_read_conversation;
AjReader aj_read_dotenv, aj_read_ini, aj_read_json, aj_read_toml, aj_read_git_config,
    aj_read_script, aj_read_code, aj_read_text;
