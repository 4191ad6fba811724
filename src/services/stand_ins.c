#include "services/stand_ins.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/error.h"
#include "common/fd.h"
#include "common/path.h"
#include "common/text.h"
#include "common/tree.h"
#include "policy/commands.h"
#include "protocol/message.h"
#include "protocol/stand_in_protocol.h"
#include "services/service.h"

enum {
    /* More than can wait for answers at once, so that open questions hold up no other command. */
    MAX_CLIENTS = 8192,
    MAX_REQUEST = sizeof(AjStandInRequest) + 2 * (gsize)PATH_MAX + AJ_STAND_IN_MAX_ARGUMENTS,
    MAX_SHORTCUT_PROGRAM = 1024 * 1024,
};

typedef struct {
    const char *path;
    int fd; /* O_PATH */
    gboolean is_examined;
    gboolean can_move; /* it behaves the same when it is run from its second path */
} Program;

struct AjStandIns {
    AjDecider *decider;
    AjCommandRules *rules;
    GHashTable *programs; /* real path → Program */
    int directory;        /* AJ_PROGRAMS_DIRECTORY, writable */
    char buffer[MAX_REQUEST];
};

typedef struct {
    AjClient client;
    AjAttempt *attempt;
    int program; /* borrowed; -1 if the program is not covered in this jail */
    char *name;
    guint descriptor;
    const char *wrapped_git; /* git's real path, if the command needs the wrapper */
} Request;

/*
 * The kernel names a process after the last part of the executed path. If the link cannot be made,
 * the stand-in executes the descriptor itself.
 */
static char *make_link(const AjStandIns *stand_ins, const Request *request)
{
    if (request->wrapped_git != NULL) {
        char *link = g_strconcat(AJ_GIT_WRAPPER, request->wrapped_git, NULL);
        const char *name = aj_path_beneath(link, AJ_PROGRAMS_DIRECTORY);
        g_autofree char *way_back = g_strconcat(name, AJ_UNWRAPPED, NULL);

        if (aj_tree_make_link(stand_ins->directory, way_back, request->wrapped_git))
            aj_tree_make_link(stand_ins->directory, name,
                              stand_ins->decider->run->plan->executable);
        return link;
    }

    g_autofree char *parent = g_strdup_printf("fd-%u", request->descriptor);
    g_autofree char *link = g_strconcat(parent, "/", request->name, NULL);
    g_autofree char *target = g_strdup_printf("/proc/self/fd/%u", request->descriptor);

    if (symlinkat(target, stand_ins->directory, link) < 0 && errno != EEXIST &&
        (mkdirat(stand_ins->directory, parent, S_IRWXU) < 0 ||
         symlinkat(target, stand_ins->directory, link) < 0))
        return g_strdup("");
    return g_strconcat(AJ_PROGRAMS_DIRECTORY "/", link, NULL);
}

/* A program can find its own file only through $ORIGIN or /proc/self/exe. */
static gboolean can_move(Program *program)
{
    if (program->is_examined)
        return program->can_move;

    g_autofree char *path = aj_fd_path(program->fd);
    aj_autofd int fd = open(path, O_RDONLY | O_CLOEXEC);
    g_autoptr(GString) code = fd < 0 ? NULL : aj_fd_read_all(fd, MAX_SHORTCUT_PROGRAM);

    program->is_examined = TRUE;
    program->can_move = code != NULL && memmem(code->str, code->len, "ORIGIN", 6) == NULL &&
                        memmem(code->str, code->len, "/exe", 4) == NULL;
    return program->can_move;
}

/* A build runs rm -f thousands of times. Without a shortcut, the stand-in just keeps asking. */
static void offer_shortcut(const AjStandIns *stand_ins, Program *program, const AjCommand *command)
{
    char key[NAME_MAX];

    if (!aj_command_rules_always_pass(stand_ins->rules, command) ||
        !aj_shortcut_key(command->arguments, key) || !can_move(program))
        return;

    g_autofree char *link = g_build_filename(aj_path_beneath(AJ_SHORTCUTS, AJ_PROGRAMS_DIRECTORY),
                                             program->path, key, command->name, NULL);
    g_autofree char *target = g_strconcat(AJ_REAL_PROGRAMS, program->path, NULL);

    aj_tree_make_link(stand_ins->directory, link, target);
}

static void on_judged(const char *refusal, gpointer data)
{
    Request *request = data;
    int program = refusal == NULL ? request->program : -1;
    g_autofree char *text =
        program >= 0 ? make_link(request->client.service->data, request) : g_strdup(refusal);
    g_autofree char *reply = g_strdup_printf(
        "%c%s", refusal == NULL ? AJ_STAND_IN_RUN : AJ_STAND_IN_REFUSE, text != NULL ? text : "");
    int socket = request->client.socket;

    /* The kernel limits descriptors in flight. Without one, the stand-in uses the second path. */
    if (aj_message_send_some(socket, reply, strlen(reply), program, MSG_DONTWAIT) < 0)
        aj_message_send_some(socket, reply, strlen(reply), -1, MSG_DONTWAIT);
    aj_client_drop(&request->client);
}

static gboolean needs_wrapper(const AjPlan *plan, char **arguments)
{
    const char *subcommand = *aj_commands_skip_git_options(arguments);

    if (subcommand == NULL)
        return FALSE;
    if (strcmp(subcommand, "mv") == 0)
        return plan->overlaid->len > 0;
    return aj_git_masks_cover_tracked(plan->git_masks) &&
           aj_text_matches("reset|checkout|restore|switch|read-tree|rebase|am", subcommand);
}

static void judge(Request *request, gsize size)
{
    AjStandIns *stand_ins = request->client.service->data;
    g_autoptr(GPtrArray) strings = g_ptr_array_new();
    AjStandInRequest header;
    struct ucred peer;

    memcpy(&header, stand_ins->buffer, sizeof header);
    if (size > sizeof header && stand_ins->buffer[size - 1] == '\0')
        for (gsize at = sizeof header; at < size; at += strlen(stand_ins->buffer + at) + 1)
            g_ptr_array_add(strings, stand_ins->buffer + at);

    /* This may be an old copy in a venv. It goes on to the real path, and so to our stand-in. */
    if (strings->len < 2 ||
        memcmp(header.version, AJ_STAND_IN_VERSION, sizeof header.version) != 0 ||
        strchr(strings->pdata[1], '/') != NULL ||
        getsockopt(request->client.socket, SOL_SOCKET, SO_PEERCRED, &peer,
                   &(socklen_t){ sizeof peer }) < 0) {
        on_judged(NULL, request);
        return;
    }

    g_ptr_array_add(strings, NULL);
    request->name = g_strndup(strings->pdata[1], NAME_MAX);
    request->descriptor = header.descriptor;

    AjCommand command = { peer.pid, 0, strings->pdata[1], (char **)strings->pdata + 2,
                          header.is_cut_short != 0 };
    Program *program = g_hash_table_lookup(stand_ins->programs, strings->pdata[0]);

    if (program != NULL) {
        request->program = program->fd;
        /* A shortcut would serve every subcommand. */
        if (strcmp(command.name, "git") != 0)
            offer_shortcut(stand_ins, program, &command);
        else if (needs_wrapper(stand_ins->decider->run->plan, command.arguments))
            request->wrapped_git = program->path;
    }
    aj_command_rules_judge(stand_ins->rules, &command, on_judged, request, &request->attempt);
}

/* After its request, a client is only watched for its end. */
static gboolean on_readable(int socket, GIOCondition condition, gpointer data)
{
    Request *request = data;
    AjStandIns *stand_ins = request->client.service->data;
    gssize size = aj_service_receive(socket, stand_ins->buffer, sizeof stand_ins->buffer);

    (void)condition;
    if (size > 0 && request->name == NULL)
        judge(request, size);
    else if (size >= 0 || (errno != EAGAIN && errno != EINTR))
        aj_client_drop(&request->client);
    return G_SOURCE_CONTINUE;
}

static void start(AjClient *client)
{
    ((Request *)client)->program = -1;
    client->watch = g_unix_fd_add(client->socket, G_IO_IN, on_readable, client);
}

static void stop(AjClient *client)
{
    Request *request = (Request *)client;

    aj_attempt_cancel(&request->attempt);
    g_free(request->name);
}

const AjServiceClass aj_commands_service = { MAX_CLIENTS, sizeof(Request), start, stop };

AjStandIns *aj_stand_ins_new(AjDecider *decider, AjCommandRules *rules)
{
    AjStandIns *stand_ins = g_new0(AjStandIns, 1);

    stand_ins->decider = decider;
    stand_ins->rules = rules;
    stand_ins->programs = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    stand_ins->directory = -1;
    return stand_ins;
}

void aj_stand_ins_take_program(AjStandIns *stand_ins, guint number, int fd)
{
    const GPtrArray *covered = stand_ins->decider->run->plan->machine.covered;

    if (number >= covered->len) {
        close(fd);
        return;
    }

    Program *program = g_new(Program, 1);

    *program = (Program){ covered->pdata[number], .fd = fd };
    g_hash_table_insert(stand_ins->programs, covered->pdata[number], program);
}

/* The target of AJ_REFUSING_RULES. */
static char *list_refusing_rules(const AjPolicy *policy)
{
    const GPtrArray *rules = policy->rules[AJ_SECTION_COMMANDS];
    GString *list = g_string_new(NULL);

    for (guint i = 0; i < rules->len; i++) {
        const AjRule *rule = rules->pdata[i];

        if (rule->verdict == AJ_VERDICT_ALLOW)
            continue;
        for (char **word = rule->words; *word != NULL; word++)
            if (word == rule->words || strpbrk(*word, "*?") == NULL)
                g_string_append_printf(list, "%s\n", *word);
        g_string_append_c(list, '\n');
    }
    /* A list that does not fit becomes one rule that matches everything. */
    if (list->len + 1 >= PATH_MAX)
        g_string_assign(list, "*\n\n");
    return g_string_free(g_string_append_c(list, '\n'), FALSE);
}

gboolean aj_stand_ins_follow(AjStandIns *stand_ins, GError **error)
{
    static const char draft[] = "rules.new";
    g_autofree char *list = list_refusing_rules(aj_decider_policy(stand_ins->decider));
    int directory = stand_ins->directory;

    /* A command that was of no concern may have a rule now. */
    return (aj_tree_remove(directory, aj_path_beneath(AJ_SHORTCUTS, AJ_PROGRAMS_DIRECTORY)) &&
            aj_tree_make_link(directory, draft, list) &&
            renameat(directory, draft, directory,
                     aj_path_beneath(AJ_REFUSING_RULES, AJ_PROGRAMS_DIRECTORY)) == 0) ||
           aj_fail_errno(error, "cannot tell the jail's stand-ins the command rules");
}

gboolean aj_stand_ins_take_directory(AjStandIns *stand_ins, int fd, GError **error)
{
    stand_ins->directory = fd;
    return aj_stand_ins_follow(stand_ins, error);
}

static void release_program(gpointer path, gpointer data, gpointer summary)
{
    const Program *program = data;
    struct stat held;
    struct stat now;

    if (fstat(program->fd, &held) == 0 && stat(path, &now) == 0 && held.st_ino != now.st_ino)
        aj_summary_add_warning(summary,
                               "%s was replaced during the run; from then on, command rules and "
                               "checkpoints-before did not apply to it",
                               (const char *)path);
    close(program->fd);
}

void aj_stand_ins_free(AjStandIns *stand_ins)
{
    g_hash_table_foreach(stand_ins->programs, release_program, stand_ins->decider->summary);
    g_hash_table_unref(stand_ins->programs);
    aj_fd_clear(&stand_ins->directory);
    g_free(stand_ins);
}
