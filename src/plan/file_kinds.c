#include "plan/file_kinds.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/fd.h"
#include "common/text.h"
#include "common/tree.h"
#include "policy/secret_names.h"

/* The first that matches counts. */
static const AjFileKind kinds[] = {
    { AJ_USE_CODE, "script", ".*\\.(sh|bash|zsh|fish)" },
    { AJ_USE_CODE, "code", ".*\\.(py|[cm]?[jt]s|[jt]sx|rb|pl|pm|lua|php|jq|awk|nu)" },
    { AJ_USE_PROGRAM, NULL, ".*\\.(jar|node|so|wasm)" },
    { AJ_USE_VARIABLES, "dotenv", "\\.env.*|(.*\\.)?env" },
    { AJ_USE_MANIFEST, "json",
      "(package|deno|plugin|marketplace|gemini-extension|\\.mcp|opencode)\\.json" },
    { AJ_USE_MANIFEST, "script", "pyproject\\.toml|uv\\.lock|requirements\\.txt|Gemfile" },
    { AJ_USE_PROSE, "code", ".*\\.(md|mdc|markdown)" },
    { AJ_USE_RECORD, "text", "(?i)(.*[^a-z])?(logs?|history|cache|jsonl)([^a-z].*)?" },
    { AJ_USE_DATA, "json", ".*\\.jsonc?" },
    { AJ_USE_DATA, "toml", ".*\\.toml" },
    { AJ_USE_DATA, "text", ".*\\.(txt|ya?ml|ini|conf|cfg|list|rules|patterns)" },
    { AJ_USE_UNKNOWN, "text", "(?s).*" },
};

static const AjFileKind *find_kind_by_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    const AjFileKind *kind = kinds;

    while (kind->use != AJ_USE_UNKNOWN && !aj_text_matches(kind->names, slash ? slash + 1 : path))
        kind++;
    return kind;
}

gboolean aj_is_named_as_code(const char *name)
{
    return find_kind_by_name(name)->use <= AJ_USE_CODE;
}

gboolean aj_is_named_as_log(const char *path)
{
    return aj_text_matches("(?s)(?!console\\.).*(\\.(log|jsonl)|/\\.?logs?(/[^/]*)?)", path);
}

const AjFileKind *aj_file_kind_find(const AjResolved *place)
{
    const AjFileKind *kind = find_kind_by_name(place->real);
    aj_autofd int fd = kind->use >= AJ_USE_RECORD ? aj_tree_open_file(AT_FDCWD, place->real) : -1;
    char head[128] = "";

    if (fd < 0 || read(fd, head, sizeof head - 1) < 0)
        return kind;
    if (g_str_has_prefix(head, "#!"))
        return find_kind_by_name(aj_text_matches("(?s)[^\\n]*sh\\b.*", head) ? ".sh" : ".py");
    return g_str_has_prefix(head, "\177ELF") && (place->status.st_mode & S_IXUSR)
               ? find_kind_by_name(".so")
               : kind;
}

gboolean aj_is_named_as_secret(const char *path, const AjFileKind *kind)
{
    g_autofree char *name = g_path_get_basename(path);

    /* A hook such as block-secrets.sh is no secret itself, but get-token may only print one. */
    if (kind->use == AJ_USE_CODE)
        return aj_text_matches("(?i)\\.?(secrets|passwords|credentials)\\.\\w+|"
                               "(.*[^a-z])?(token|key|pass(word)?|askpass)(\\.\\w*sh)?",
                               name);
    if (kind->use > AJ_USE_CODE &&
        aj_text_matches("(?is).*/\\.?(secrets?|passwords|credentials|keys|tokens)/[^/]*", path))
        return TRUE;
    /* A page such as auth-flow.md is about secrets. Only its last word tells that it holds them. */
    if (kind->use == AJ_USE_PROSE)
        return aj_text_matches("(?i)(.*[^a-z])?(secret|password|credential|key)s?\\.\\w+", name);
    return kind->use > AJ_USE_PROSE &&
           (aj_name_looks_secret(name) || aj_text_matches("(?i).*(tokens|cookies|oauth).*", name));
}
