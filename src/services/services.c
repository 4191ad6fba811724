#include "services/services.h"

#include "jail/copy.h"
#include "plan/ssh_grants.h"
#include "policy/change.h"
#include "policy/clipboard.h"
#include "policy/signing.h"

static const AjServiceClass *const classes[AJ_SERVICE_COUNT] = {
    [AJ_SERVICE_BROWSER] = &aj_browser_service,
    [AJ_SERVICE_SSH_AGENT] = &aj_ssh_agent_service,
    [AJ_SERVICE_COMMANDS] = &aj_commands_service,
    [AJ_SERVICE_CLIPBOARD] = &aj_clipboard_service,
};

static AjCommandRules *get_command_rules(AjServices *services)
{
    if (services->commands == NULL)
        services->commands = aj_command_rules_new(services->decider, &services->checkpointer);
    return services->commands;
}

AjStandIns *aj_services_stand_ins(AjServices *services)
{
    if (services->stand_ins == NULL)
        services->stand_ins = aj_stand_ins_new(services->decider, get_command_rules(services));
    return services->stand_ins;
}

void aj_services_take_socket(AjServices *services, AjServiceKind kind, int listener)
{
    services->sockets[kind] =
        aj_service_new(classes[kind], services->decider, services->ports, listener);
    if (kind == AJ_SERVICE_COMMANDS)
        services->sockets[kind]->data = aj_services_stand_ins(services);
    if (kind == AJ_SERVICE_CLIPBOARD)
        services->sockets[kind]->data = &services->spent_keys;
}

void aj_services_take_daemon_socket(AjServices *services, guint index, int listener)
{
    AjService *service =
        aj_service_new(&aj_daemon_socket_service, services->decider, services->ports, listener);

    service->data = GUINT_TO_POINTER(index);
    services->daemon_sockets = g_slist_prepend(services->daemon_sockets, service);
}

void aj_services_take_private_directory(AjServices *services, int directory)
{
    services->private_directory = directory;
    services->lends_ssh_agent = aj_ssh_agent_is_lent(services->decider->run->plan);
    services->sync = aj_sync_new(services->decider->run, services->logins, directory,
                                 services->decider->summary);
}

void aj_services_watch_calls(AjServices *services, AjSeccompListener *listener, int root)
{
    AjDecider *decider = services->decider;

    services->refused_calls = aj_refused_calls_new(decider, listener);
    if (decider->run->plan->machine.listens_for_exec)
        services->exec_listener = aj_exec_listener_new(get_command_rules(services), listener);
    if (decider->refusals != NULL)
        services->tracer = aj_learn_tracer_new(decider->run, root, listener, decider->refusals);
}

static gboolean follow_known_hosts(AjServices *services, const AjPlan *old, GError **error)
{
    const AjRunContext *run = services->decider->run;
    gboolean is_lent = aj_ssh_agent_is_lent(run->plan);

    if (is_lent == services->lends_ssh_agent)
        return TRUE;

    const AjSeed *seed = aj_ssh_grants_find_seed(is_lent ? run->plan : old);
    AjKeptHome home = { services->kept_home, run->id, run->plan->warnings, run->plan->policy,
                        services->private_directory };

    if (seed != NULL && !aj_copy_change_seed(run->plan, seed, is_lent, &home, error))
        return FALSE;
    services->lends_ssh_agent = is_lent;
    return TRUE;
}

static AjServiceKind find_kind(const AjRule *rule)
{
    if (strcmp(rule->subject, AJ_CLIPBOARD_SERVICE) == 0)
        return AJ_SERVICE_CLIPBOARD;
    return aj_signing_is_subject(rule->subject) ? AJ_SERVICE_SSH_AGENT : AJ_SERVICE_BROWSER;
}

gboolean aj_services_follow(AjServices *services, const AjPlan *old, GError **error)
{
    const AjRunContext *run = services->decider->run;
    g_autoptr(GPtrArray) rules = aj_run_list_restrictions(run, old->policy, AJ_SECTION_SERVICES);

    /* Each request is judged anew, but a client may be past that, or waiting for an answer. */
    for (guint i = 0; i < rules->len; i++) {
        const AjService *service = services->sockets[find_kind(rules->pdata[i])];

        if (service != NULL)
            g_ptr_array_set_size(service->clients, 0);
    }
    if (!follow_known_hosts(services, old, error))
        return FALSE;
    return services->stand_ins == NULL ||
           !aj_policy_differs(run->plan->policy, old->policy, AJ_SECTION_COMMANDS) ||
           aj_stand_ins_follow(services->stand_ins, error);
}

void aj_services_stop(AjServices *services)
{
    for (AjServiceKind kind = 0; kind < AJ_SERVICE_COUNT; kind++)
        g_clear_pointer(&services->sockets[kind], aj_service_free);
    g_clear_slist(&services->daemon_sockets, (GDestroyNotify)aj_service_free);
    g_clear_pointer(&services->stand_ins, aj_stand_ins_free);
    g_clear_pointer(&services->exec_listener, aj_exec_listener_free);
    g_clear_pointer(&services->checkpointer, aj_checkpointer_free);
    g_clear_pointer(&services->commands, aj_command_rules_free);
    g_clear_pointer(&services->tracer, aj_learn_tracer_free);
    g_clear_pointer(&services->refused_calls, aj_refused_calls_free);
    g_clear_pointer(&services->sync, aj_sync_free);
}
