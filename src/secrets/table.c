#include "secrets/table.h"

static void entry_free(gpointer data)
{
    AjSecretEntry *entry = data;
    const AjSecret *secret = &entry->secret;
    const char *texts[] = { secret->name,  secret->source, secret->placeholder, secret->value,
                            secret->hosts, secret->header, secret->key,         secret->url };

    for (gsize i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free((char *)texts[i]);
    g_array_unref(entry->hosts);
    g_free(entry);
}

AjSecretTable *aj_secret_table_new(void)
{
    AjSecretTable *table = g_new(AjSecretTable, 1);

    table->entries = g_ptr_array_new_with_free_func(entry_free);
    return table;
}

void aj_secret_table_free(AjSecretTable *table)
{
    g_ptr_array_unref(table->entries);
    g_free(table);
}

static const AjSecret *get(const AjSecretTable *table, guint index)
{
    return &((const AjSecretEntry *)table->entries->pdata[index])->secret;
}

void aj_secret_table_put(AjSecretTable *table, const AjSecret *secret)
{
    AjSecretEntry *entry = g_new(AjSecretEntry, 1);

    *entry = (AjSecretEntry){
        { g_strdup(secret->name), g_strdup(secret->source), g_strdup(secret->placeholder),
          g_strdup(secret->value), g_strdup(secret->hosts), g_strdup(secret->header),
          g_strdup(secret->key), g_strdup(secret->url), secret->is_variable, secret->command },
        aj_secret_hosts_parse(secret->hosts),
    };
    for (guint i = table->entries->len; i-- > 0;)
        if (strcmp(get(table, i)->placeholder, entry->secret.placeholder) == 0)
            g_ptr_array_remove_index(table->entries, i);
    g_ptr_array_add(table->entries, entry);
}

void aj_secret_entry_bind(AjSecretEntry *entry, const char *hosts)
{
    g_free((char *)entry->secret.hosts);
    g_array_unref(entry->hosts);
    entry->secret.hosts = g_strdup(hosts);
    entry->hosts = aj_secret_hosts_parse(hosts);
}

AjSecretTable *aj_secret_table_take(AjSecretTable *table, const char *source)
{
    AjSecretTable *taken = aj_secret_table_new();

    for (guint i = table->entries->len; i-- > 0;)
        if (g_strcmp0(get(table, i)->source, source) == 0)
            g_ptr_array_add(taken->entries, g_ptr_array_steal_index(table->entries, i));
    return taken;
}

void aj_secret_table_forget(AjSecretTable *table, const char *source)
{
    aj_secret_table_free(aj_secret_table_take(table, source));
}
