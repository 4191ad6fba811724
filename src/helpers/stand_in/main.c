/*
 * agentjail-stand-in: asks the supervisor whether a command may run, and then becomes the real
 * program. It has no signal handlers, so no signal can make one of its calls fail with EINTR.
 */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <time.h>

#include "helpers/stand_in/bare.h"
#include "protocol/stand_in_protocol.h"

enum {
    /* A supervisor with no descriptor free hangs up. This waits five seconds for one. */
    MAX_TRIES = 250,
    RETRY_NS = 20 * 1000 * 1000,
    /* A script's interpreter may be a script, four deep, and each may add an option. */
    MAX_INTERPRETER_WORDS = 10,
    EXIT_FAILED = 125,
    EXIT_CANNOT_RUN = 126,
};

typedef struct {
    const AjStandInLabel *label;
    const char *real;
    const char *name;
    char **argv;
    char **arguments; /* those of the command, without an interpreter's */
    char **environment;
} Command;

static const AjStandInLabel blank_label = { AJ_STAND_IN_VERSION, 0, "" };

static _Noreturn void quit(int status, const char *first, const char *second)
{
    char line[2 * PATH_MAX];
    char *end = append(append(append(append(line, "agentjail: "), first), second), "\n");
    struct pollfd stream = { 2, POLLOUT, 0 };
    struct timespec limit = { 1, 0 };

    /* A full pipe that nobody reads must not hold up the refusal. */
    if (CALL(ppoll, &stream, 1, &limit) > 0)
        CALL(write, 2, line, end - line);
    for (;;)
        CALL(exit_group, status);
}

/* The path that was given to execve(). For a script, that is the script and not its interpreter. */
static const char *find_executed_path(char **environment)
{
    while (*environment++ != NULL)
        continue;
    for (const Elf64_auxv_t *entry = (void *)environment; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == AT_EXECFN)
            return (const char *)entry->a_un.a_val;
    return "";
}

static bool is_this_program(const char *path)
{
    struct stat file;
    struct stat self;

    file.st_dev = file.st_ino = self.st_dev = self.st_ino = 0;
    return CALL(newfstatat, AT_FDCWD, path, &file) == 0 &&
           CALL(newfstatat, AT_FDCWD, "/proc/self/exe", &self) == 0 && file.st_dev == self.st_dev &&
           file.st_ino == self.st_ino;
}

static void identify(Command *command)
{
    const char *path = find_executed_path(command->environment);
    char **argv = command->argv;

    /* After fexecve(), the path is only a descriptor's number. */
    command->name = base_name(skip(path, "/dev/fd/") == base_name(path) ? command->real : path);
    command->arguments = argv[0] == NULL ? argv : argv + 1;
    for (int i = 1; i <= MAX_INTERPRETER_WORDS && argv[i - 1] != NULL && argv[i] != NULL; i++) {
        if (equal(argv[i], path) && !is_this_program(path)) {
            command->arguments = argv + i + 1;
            break;
        }
    }
}

static void try_shortcut(const Command *command)
{
    char key[NAME_MAX];
    char path[3 * PATH_MAX];

    if (!aj_shortcut_key(command->arguments, key))
        return;

    char *end = append(append(append(path, AJ_SHORTCUTS), command->real), "/");
    append(append(append(end, key), "/"), command->name);
    CALL(execve, path, command->argv, command->environment);
}

static long send_request(int socket, const Command *command)
{
    static const struct sockaddr_un address = { AF_UNIX, AJ_COMMANDS_SOCKET };
    AjStandInRequest request = { .descriptor = socket };
    /* The kernel lays the arguments out one after another. */
    char *start = command->arguments[0];
    size_t size = 0;
    char **next = command->arguments;

    for (; *next != NULL && after(*next) - start <= AJ_STAND_IN_MAX_ARGUMENTS; next++)
        size = after(*next) - start;
    append(request.version, command->label->version);
    request.is_cut_short = *next != NULL;

    struct iovec parts[] = {
        { &request, sizeof request },
        { (char *)command->real, after(command->real) - command->real },
        { (char *)command->name, after(command->name) - command->name },
        { start, size },
    };
    struct msghdr message = { .msg_iov = parts, .msg_iovlen = sizeof parts / sizeof *parts };
    long result = CALL(connect, socket, &address, sizeof address);

    return result < 0 ? result : CALL(sendmsg, socket, &message, MSG_NOSIGNAL);
}

/* Returns only after a yes whose descriptor was of no use (1), or with a negative errno. */
static long obey_reply(int socket, const Command *command)
{
    char reply[PATH_MAX];
    union {
        struct cmsghdr header;
        int words[CMSG_SPACE(sizeof(int)) / sizeof(int)];
    } control;
    int *program = &control.words[CMSG_LEN(0) / sizeof(int)];
    struct iovec part = { reply, sizeof reply - 1 };
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control
    };

    *program = -1;

    long length = CALL(recvmsg, socket, &message, MSG_CMSG_CLOEXEC);
    if (length <= 0)
        return length == 0 ? -ECONNRESET : length;
    reply[length] = '\0';
    if (reply[0] != AJ_STAND_IN_RUN) {
        CALL(close, socket); /* It may have the number of a closed standard error. */
        quit(EXIT_CANNOT_RUN, reply + 1, "");
    }
    if (*program < 0)
        return 1;

    /* The descriptor gives /proc/self/exe its usual path, and the link gives the process its name.
     */
    if (CALL(dup3, *program, socket, O_CLOEXEC) == socket)
        CALL(execve, reply + 1, command->argv, command->environment);
    CALL(execveat, *program, "", command->argv, command->environment, AT_EMPTY_PATH);
    CALL(close, *program);
    return 1;
}

/* Returns only if the real program is still to be run: true after a yes, false with no answer. */
static bool ask(const Command *command)
{
    for (int tries = 0; tries < MAX_TRIES; tries++) {
        int socket = (int)CALL(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
        long result = socket < 0 ? socket : send_request(socket, command);

        if (result >= 0)
            result = obey_reply(socket, command);
        CALL(close, socket);
        if (result != -ECONNRESET && result != -EPIPE && result != -EINTR)
            return result > 0;

        struct timespec pause = { 0, RETRY_NS };
        CALL(ppoll, NULL, 0, &pause);
    }
    return false;
}

static bool has_argument(const Command *command, const char *word)
{
    for (char **argument = command->arguments; *argument != NULL; argument++)
        if (skip(*argument, word) != NULL)
            return true;
    return false;
}

/* A rough match that errs towards yes. Only the supervisor can tell for sure. */
static bool may_be_refused(const Command *command)
{
    static char list[PATH_MAX];
    long length = CALL(readlinkat, AT_FDCWD, AJ_REFUSING_RULES, list, sizeof list);

    if (length <= 0)
        return true;
    while (length-- > 0)
        if (list[length] == '\n')
            list[length] = '\0';

    for (const char *word = list; *word != '\0'; word = after(word)) {
        bool matches = equal(word, command->name) || equal(word, "*");

        for (word = after(word); *word != '\0'; word = after(word))
            matches = matches && has_argument(command, word);
        if (matches)
            return true;
    }
    return false;
}

__attribute__((used)) _Noreturn void aj_stand_in_main(long *stack)
{
    const AjStandInLabel *label = &blank_label;

    /* The compiler must not assume that the label is still blank. */
    __asm__("" : "+r"(label));

    char **argv = (char **)(stack + 1);
    Command command = { label, label->real, NULL, argv, NULL, argv + stack[0] + 1 };
    char second_path[sizeof AJ_REAL_PROGRAMS + PATH_MAX];
    struct stat status;

    if (*command.real == '\0')
        quit(EXIT_FAILED, "this is a helper that agentjail starts by itself",
             "; run agentjail instead");
    identify(&command);
    try_shortcut(&command);

    bool is_allowed = ask(&command);

    /* The second path is missing if this is a copy that runs outside the jail, or in another. */
    append(append(second_path, AJ_REAL_PROGRAMS), command.real);
    if (CALL(newfstatat, AT_FDCWD, second_path, &status) == 0) {
        if (!is_allowed && may_be_refused(&command))
            quit(EXIT_CANNOT_RUN, command.name,
                 " was not run: a rule may apply, and this process cannot open a socket to ask "
                 "about it; run it outside any inner sandbox");
        CALL(execve, second_path, argv, command.environment);
    }

    /* A copy that lies at the real program's path, as in a chroot, would start itself for ever. */
    status.st_size = 0;
    if (CALL(newfstatat, AT_FDCWD, command.real, &status) == 0 &&
        status.st_size != label->file_size)
        CALL(execve, command.real, argv, command.environment);
    quit(EXIT_CANNOT_RUN,
         "cannot run the program that this file stands in for; copy the real one "
         "from outside the jail: ",
         command.real);
}
