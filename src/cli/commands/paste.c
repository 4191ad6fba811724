/* Acts as wl-paste, xclip or xsel in a jail: asks the supervisor for what the user has copied. */
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "cli/commands.h"
#include "common/error.h"
#include "common/fd.h"
#include "common/text.h"
#include "protocol/browser_protocol.h"
#include "protocol/clipboard_protocol.h"
#include "protocol/message.h"

/* Each program's options, as regular expressions. NULL stands for one that it does not have. */
typedef struct {
    const char *display; /* the variable that names its display */
    const char *output;
    const char *clipboard;
    const char *type; /* the next word is a type */
    const char *list;
    const char *no_newline;
    const char *ignored;
    gboolean pastes_without_input;
} Syntax;

static const Syntax wl_paste = {
    .display = "WAYLAND_DISPLAY",
    .type = "-n?t|--type",
    .list = "-l|--list-types",
    .no_newline = "-nt?|--no-newline",
};

/* It takes any prefix of a word. */
static const Syntax xclip = {
    .display = "DISPLAY",
    .output = "-o(ut?)?",
    .clipboard = "c[a-z]*",
    .type = "-t[a-z]*",
    .ignored = "-se[a-z]*|-quiet|-silent",
};

static const Syntax xsel = {
    .display = "DISPLAY",
    .output = "-o|-ob|-bo|--output",
    .clipboard = "-b|-ob|-bo|--clipboard",
    .ignored = "-n|--nodetach",
    .pastes_without_input = TRUE,
};

typedef struct {
    const char *type; /* NULL for the usual one */
    gboolean lists;
    gboolean adds_newline;
} Options;

static gboolean is(const char *pattern, const char *word)
{
    return pattern != NULL && aj_text_matches(pattern, word);
}

static gboolean read_options(const Syntax *syntax, char **words, Options *options)
{
    struct stat input;
    gboolean has_input = fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
    gboolean pastes = syntax->output == NULL || (syntax->pastes_without_input && !has_input);
    gboolean is_clipboard = syntax->clipboard == NULL;

    *options = (Options){ .adds_newline = syntax->no_newline != NULL };
    for (; *words != NULL; words++) {
        const char *word = *words;

        pastes |= is(syntax->output, word);
        is_clipboard |= is(syntax->clipboard, word);
        options->lists |= is(syntax->list, word);
        options->adds_newline &= !is(syntax->no_newline, word);
        if (is(syntax->type, word) && words[1] != NULL)
            options->type = *++words;
        else if (g_str_has_prefix(word, "--type="))
            options->type = word + strlen("--type=");
        else if (!is(syntax->output, word) && !is(syntax->clipboard, word) &&
                 !is(syntax->list, word) && !is(syntax->no_newline, word) &&
                 !is(syntax->ignored, word))
            return FALSE;
    }
    options->lists |= g_strcmp0(options->type, "TARGETS") == 0;
    return pastes && is_clipboard;
}

static guint32 choose_types(const Syntax *syntax, const char *type)
{
    if (type == NULL)
        return syntax == &wl_paste ? AJ_CLIPBOARD_TEXT | AJ_CLIPBOARD_IMAGE
                                   : AJ_CLIPBOARD_PLAIN_TEXT;
    /* X and Wayland have different names for plain text. */
    if (strcmp(type, "text") == 0 || (aj_clipboard_type_bit(type) & AJ_CLIPBOARD_PLAIN_TEXT))
        return AJ_CLIPBOARD_PLAIN_TEXT;
    return strcmp(type, "image") == 0 ? AJ_CLIPBOARD_IMAGE : aj_clipboard_type_bit(type);
}

static gboolean paste(AjClipboardRequest request, gboolean adds_newline, GError **error)
{
    struct sockaddr_un address = { AF_UNIX, AJ_CLIPBOARD_SOCKET };
    aj_autofd int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    aj_autofd int file = -1;
    AjClipboardReply reply;

    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        !aj_message_send(fd, &request, sizeof request, -1, 0) ||
        !aj_message_receive(fd, &reply, sizeof reply, &file, 0))
        return aj_fail_errno(error, "cannot ask for the clipboard");
    if (*reply.problem != '\0')
        return aj_fail(error, "%.*s", (int)sizeof reply.problem, reply.problem);
    if (request.types == 0) {
        for (guint i = 0; aj_clipboard_types[i] != NULL; i++)
            if (reply.types & (1U << i))
                puts(aj_clipboard_types[i]);
        return TRUE;
    }

    /* A revoke closes the connection and empties the file, which must not pass for its end. */
    g_autoptr(GString) content = aj_fd_read_all(file, G_MAXINT);
    if (content == NULL || recv(fd, &reply, 1, MSG_DONTWAIT) == 0)
        return aj_fail(error, "the paste was cut short; try it again");
    if (adds_newline && (reply.types & AJ_CLIPBOARD_TEXT))
        g_string_append_c(content, '\n');
    return aj_fd_write_all(STDOUT_FILENO, content->str, content->len) ||
           aj_fail_errno(error, "cannot write the output");
}

/* Returns only if there is no such program. */
static void run_real_program(const char *name, char **argv)
{
    g_auto(GStrv) directories = g_strsplit(g_getenv("PATH") ?: "", ":", -1);

    for (char **directory = directories; *directory != NULL; directory++) {
        g_autofree char *path = g_build_filename(*directory, name, NULL);

        if (**directory != '\0' && !g_str_has_prefix(path, AJ_OPENER_DIRECTORY))
            execv(path, argv);
    }
}

int aj_cli_paste(const char *name, char **argv, GError **error)
{
    const Syntax *syntax = is("xclip", name) ? &xclip : is("xsel", name) ? &xsel : &wl_paste;
    Options options;

    /* A display that the jail has, such as its own Xvfb, has a clipboard of its own. */
    if (*(g_getenv(syntax->display) ?: "") != '\0')
        run_real_program(name, argv);

    if (!read_options(syntax, argv + 1, &options)) {
        aj_fail(error,
                "in a jail, %s only pastes from the clipboard, as in wl-paste -t TYPE, xclip "
                "-selection clipboard -o or xsel -ob; to copy, print the text or use OSC 52",
                name);
        return 1;
    }

    AjClipboardRequest request = { options.lists ? 0 : choose_types(syntax, options.type) };
    if (!options.lists && request.types == 0) {
        aj_fail(error, "a jail cannot paste the type %s; ask for text or an image", options.type);
        return 1;
    }
    return paste(request, options.adds_newline, error) ? 0 : 1;
}
