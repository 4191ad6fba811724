#include "plan/file_map.h"

#include "common/path.h"

static void grant_free(gpointer data)
{
    AjGrant *grant = data;

    g_free(grant->named);
    aj_resolved_clear(&grant->place);
    g_free(grant);
}

AjFileMap *aj_file_map_new(AjResolver *resolver, const char *home, AjWriteHistory history,
                           GPtrArray *warnings)
{
    AjFileMap *map = g_rc_box_new(AjFileMap);
    g_auto(AjResolved) resolved = { 0 };

    *map = (AjFileMap){
        .history = history,
        .resolver = resolver,
        .candidates = g_ptr_array_new_with_free_func(grant_free),
        .winners = g_hash_table_new(g_str_hash, g_str_equal),
        .writable = g_hash_table_new(g_str_hash, g_str_equal),
        .repositories = g_ptr_array_new_with_free_func(g_free),
        .installations = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .borrowed = g_ptr_array_new_with_free_func(g_free),
        .implied_rules = g_ptr_array_new_with_free_func((GDestroyNotify)aj_rule_free),
        .warnings = warnings,
        .texts = g_string_chunk_new(1024),
    };
    aj_resolve(map->resolver, home, &resolved);
    map->home = g_steal_pointer(&resolved.real);
    return map;
}

static void map_clear(gpointer data)
{
    AjFileMap *map = data;

    g_free(map->home);
    g_hash_table_unref(map->winners);
    g_hash_table_unref(map->writable);
    g_hash_table_unref(map->installations);
    g_ptr_array_unref(map->borrowed);
    g_clear_pointer(&map->tracked, g_hash_table_unref);
    g_ptr_array_unref(map->candidates);
    g_ptr_array_unref(map->repositories);
    g_ptr_array_unref(map->implied_rules);
    g_string_chunk_free(map->texts);
    g_clear_pointer(&map->changed, g_hash_table_unref);
}

void aj_file_map_free(AjFileMap *map)
{
    g_rc_box_release_full(map, map_clear);
}

const AjGrant *aj_file_map_lookup(const AjFileMap *map, const char *real)
{
    return aj_path_lookup_deepest(map->winners, real);
}

gboolean aj_file_map_is_writable(const AjFileMap *map, const char *real)
{
    return aj_path_lookup_deepest(map->writable, real) != NULL;
}

gboolean aj_file_map_is_tainted(const AjFileMap *map, const char *real, gint64 changed)
{
    return aj_file_map_is_writable(map, real) ||
           changed >= map->history.writable_since(real, map->history.data);
}

const AjLink *aj_file_map_untrusted_link(const AjFileMap *map, const AjResolved *place)
{
    for (guint i = 0; i < place->links->len; i++) {
        const AjLink *link = place->links->pdata[i];

        if (aj_file_map_is_tainted(map, link->path, link->changed))
            return link;
    }
    return NULL;
}

gboolean aj_grant_shows_host(const AjGrant *grant)
{
    return grant != NULL &&
           (grant->verdict == AJ_VERDICT_READ || grant->verdict == AJ_VERDICT_WRITE ||
            grant->verdict == AJ_VERDICT_PROTECT);
}

gboolean aj_verdict_copies(AjVerdict verdict)
{
    return verdict == AJ_VERDICT_COPY || verdict == AJ_VERDICT_SYNC || verdict == AJ_VERDICT_REDACT;
}

AjGrant *aj_file_map_add(AjFileMap *map, const char *path, const AjRule *rule)
{
    AjGrant *grant = g_new(AjGrant, 1);

    *grant = (AjGrant){ .named = g_strdup(path), .rule = rule, .verdict = rule->verdict };
    /* A login's copy is placed as a synced one is, and is one where placeholders cannot work. */
    if (rule->verdict == AJ_VERDICT_LOGIN)
        grant->verdict = AJ_VERDICT_SYNC;
    aj_resolve(map->resolver, path, &grant->place);
    g_ptr_array_add(map->candidates, grant);
    return grant;
}

static const AjRule *imply_rule(AjFileMap *map, const char *path, AjVerdict verdict,
                                gboolean overrides, const char *reason)
{
    AjRule *rule = g_new(AjRule, 1);

    *rule = (AjRule){
        .section = AJ_SECTION_FILESYSTEM,
        .subject = g_strdup(path),
        .verdict = verdict,
        .origin = { reason, 0, AJ_LAYER_IMPLIED },
        .overrides = overrides,
    };
    g_ptr_array_add(map->implied_rules, rule);
    return rule;
}

AjGrant *aj_file_map_imply(AjFileMap *map, const char *path, AjVerdict verdict, gboolean overrides,
                           const char *reason)
{
    return aj_file_map_add(map, path, imply_rule(map, path, verdict, overrides, reason));
}

gboolean aj_file_map_plans(const AjFileMap *map, const char *real)
{
    return map->changed == NULL ||
           GPOINTER_TO_INT(aj_path_lookup_deepest(map->changed, real)) == AJ_AREA_CHANGED;
}

void aj_file_map_carry_over(AjFileMap *map, const AjFileMap *old)
{
    for (guint i = 0; i < old->candidates->len; i++) {
        const AjGrant *before = old->candidates->pdata[i];
        const AjRule *rule = before->rule;

        if (aj_file_map_plans(map, before->place.real))
            continue;

        AjGrant *grant = g_memdup2(before, sizeof *before);

        grant->is_carried = TRUE;
        grant->named = g_strdup(before->named);
        aj_resolved_copy(&before->place, &grant->place);
        if (before->text != NULL)
            grant->text = g_string_chunk_insert(map->texts, before->text);
        if (rule->origin.layer == AJ_LAYER_IMPLIED)
            grant->rule =
                imply_rule(map, rule->subject, rule->verdict, rule->overrides, rule->origin.file);
        g_ptr_array_add(map->candidates, grant);
        if (g_hash_table_lookup(old->winners, before->place.real) == before)
            g_hash_table_insert(map->winners, grant->place.real, grant);
    }
    for (guint i = 0; i < old->repositories->len; i++)
        if (!g_ptr_array_find_with_equal_func(map->repositories, old->repositories->pdata[i],
                                              g_str_equal, NULL))
            g_ptr_array_add(map->repositories, g_strdup(old->repositories->pdata[i]));
}

void aj_file_map_drop_unplanned(AjFileMap *map)
{
    for (guint i = map->candidates->len; map->changed != NULL && i-- > 0;) {
        const AjGrant *grant = map->candidates->pdata[i];

        if (!grant->is_carried && !aj_file_map_plans(map, grant->place.real))
            g_ptr_array_remove_index(map->candidates, i);
    }
}

void aj_file_map_impose(AjFileMap *map, AjGrant *grant)
{
    if (aj_file_map_plans(map, grant->place.real))
        g_hash_table_replace(map->winners, grant->place.real, grant);
}

void aj_file_map_offer(AjFileMap *map, const char *path, const char *reason)
{
    AjGrant *grant = aj_file_map_imply(map, path, AJ_VERDICT_READ, FALSE, reason);
    const AjGrant *around = aj_file_map_lookup(map, grant->place.real);

    if (!grant->place.exists || aj_file_map_untrusted_link(map, &grant->place) != NULL ||
        (around != NULL && around->verdict == AJ_VERDICT_HIDE))
        grant->verdict = AJ_VERDICT_NONE;
    else if (around == NULL || (around->verdict == AJ_VERDICT_PRIVATE &&
                                strcmp(around->place.real, grant->place.real) != 0))
        aj_file_map_impose(map, grant);
}

void aj_file_map_offer_text(AjFileMap *map, const char *path, const char *text, const char *reason)
{
    aj_file_map_offer(map, path, reason);

    AjGrant *grant = map->candidates->pdata[map->candidates->len - 1];
    if (aj_file_map_lookup(map, grant->place.real) == grant)
        grant->text = g_string_chunk_insert(map->texts, text);
}

void aj_file_map_seal(AjFileMap *map, const char *real, const char *reason)
{
    const AjGrant *around = aj_file_map_lookup(map, real);

    if (around == NULL || around->verdict != AJ_VERDICT_PRIVATE ||
        strcmp(around->place.real, real) == 0)
        return;

    AjGrant *grant = aj_file_map_imply(map, real, AJ_VERDICT_HIDE, FALSE, reason);
    grant->seals = TRUE;
    aj_file_map_impose(map, grant);
}

void aj_file_map_split_grant(AjFileMap *map, const char *real, const char *reason)
{
    if (g_hash_table_contains(map->winners, real))
        return;

    AjGrant *grant = aj_file_map_imply(map, real, AJ_VERDICT_WRITE, FALSE, reason);
    aj_file_map_impose(map, grant);
}

gboolean aj_file_map_restricts_beneath(const AjFileMap *map, const char *real, AjVerdict verdict)
{
    for (guint i = 0; i < map->candidates->len; i++) {
        const AjGrant *grant = map->candidates->pdata[i];
        const char *rest = aj_path_beneath(grant->place.real, real);

        if (rest != NULL && *rest != '\0' && grant->place.exists &&
            grant->verdict != AJ_VERDICT_NONE && grant->verdict < verdict)
            return TRUE;
    }
    return FALSE;
}
