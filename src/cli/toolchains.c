#include "cli/toolchains.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/project.h"
#include "common/process.h"
#include "common/text.h"
#include "common/tree.h"
#include "policy/expand.h"

#define WORDS(...) ((const char *const[]){ __VA_ARGS__, NULL })

/* `pip config list` leaves out pip's default hosts, which only its internal modules know. */
static const char pip_script[] =
    "all=$(python3 -m pip config list) || exit\n"
    "setting() {\n"
    "    for section in :env: install global; do\n"
    "        printf '%s\\n' \"$all\" | sed 's/\\\\n/ /g' | grep \"^$section.$1=\" && return\n"
    "    done\n"
    "}\n"
    "setting index-url\n"
    "python3 -c '\n"
    "import sys\n"
    "from pip._internal.models.index import PyPI\n"
    "if sys.argv[1] == \"\" or PyPI.simple_url in sys.argv[1]:\n"
    "    print(PyPI.simple_url, \"https://\" + PyPI.file_storage_domain)\n"
    "' \"$(setting index-url)\" || setting index-url ||\n"
    "    echo 'warning: pip did not name its default hosts; you will be asked about them'\n"
    "setting extra-index-url";

/* Cargo and Maven cannot print their registry, so it is read from a failed download's message. */
const AjToolchain aj_toolchains[] = {
    { "node", WORDS("package.json"), "npm",
      "npm config get registry || npm ping --fetch-retries=0 2>&1 | grep PING", WORDS("~/.npmrc"),
      WORDS("NPM_CONFIG_*", "npm_config_*"), "npm_config_registry" },
    { "python", WORDS("pyproject.toml", "requirements.txt", "setup.py", "setup.cfg", "Pipfile"),
      "pip", pip_script, WORDS("${XDG_CONFIG_HOME:-~/.config}/pip/pip.conf", "~/.pip/pip.conf"),
      WORDS("PIP_*", "XDG_CONFIG_HOME"), "PIP_INDEX_URL" },
    { "rust", WORDS("Cargo.toml"), "cargo",
      "cargo init -q --vcs none --name probe && echo 'any = \"1\"' >>Cargo.toml &&\n"
      "CARGO_NET_RETRY=0 cargo fetch 2>&1 | grep -E 'failed to (download|fetch)'",
      WORDS("${CARGO_HOME:-~/.cargo}/config.toml"), NULL, NULL },
    { "go", WORDS("go.mod", "go.work"), "go",
      "go env GOPROXY; go env GOSUMDB | sed -n 's|^\\([^+ ]*\\.[^+ ]*\\).*|https://\\1|p'",
      WORDS("${XDG_CONFIG_HOME:-~/.config}/go/env"), WORDS("GOPROXY", "GOSUMDB", "XDG_CONFIG_HOME"),
      "GOPROXY" },
    { "c", WORDS("meson.build", "CMakeLists.txt", "configure.ac", "Makefile"), NULL, NULL, NULL,
      NULL, NULL },
    { "java",
      WORDS("pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle",
            "settings.gradle.kts"),
      "mvn", "MAVEN_OPTS=-Duser.home=$HOME mvn -B probe:any:1:any 2>&1 | grep 'Downloading from'",
      WORDS("~/.m2/settings.xml"), NULL, NULL },
    { 0 },
};

const char *aj_toolchain_find_marker(const AjToolchain *toolchain, const GPtrArray *files)
{
    for (guint i = 0; i < files->len; i++) {
        const char *slash = strrchr(files->pdata[i], '/');

        if (g_strv_contains(toolchain->markers, slash != NULL ? slash + 1 : files->pdata[i]))
            return files->pdata[i];
    }
    return NULL;
}

static void add_settings(GStrvBuilder *command, const AjToolchain *toolchain,
                         const AjContext *context, gboolean shown)
{
    for (const char *const *file = toolchain->settings_files; file != NULL && *file != NULL;
         file++) {
        g_autofree char *path = NULL;

        if (aj_expand(*file, context, 0, &path, NULL) && path != NULL && access(path, R_OK) == 0)
            g_strv_builder_add_many(command, shown ? "--read" : "--hide", path, NULL);
    }
    for (const char *const *name = toolchain->settings_variables;
         shown && name != NULL && *name != NULL; name++)
        g_strv_builder_add_many(command, "--env", *name, NULL);
}

static GStrv find_urls(const char *text)
{
    g_autoptr(GRegex) pattern = g_regex_new(
        "(https?://)(?:[^\\s,|]*@)?([-\\w.:\\[\\]]+(?:/[-\\w.~%/]*)?)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GStrvBuilder) urls = g_strv_builder_new();
    g_autoptr(GMatchInfo) match = NULL;

    for (g_regex_match(pattern, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *url = g_match_info_expand_references(match, "\\1\\2", NULL);

        g_strv_builder_add(urls, url);
    }
    return g_strv_builder_end(urls);
}

GStrv aj_toolchain_ask_registries(const AjToolchain *toolchain, const AjContext *context,
                                  gboolean with_settings)
{
    g_autofree char *agentjail = aj_process_executable(NULL);
    g_autofree char *empty = g_dir_make_tmp("agentjail-init-XXXXXX", NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_autofree char *output = NULL;

    if (agentjail == NULL || empty == NULL)
        return find_urls("");

    g_strv_builder_add_many(builder, agentjail, "-C", empty, "-p", toolchain->profile,
                            "--ephemeral", "--net", "none", "--no-ask", "--timeout", "60s", NULL);
    add_settings(builder, toolchain, context, with_settings);
    g_strv_builder_add_many(builder, "--", "sh", "-c", toolchain->script, NULL);

    g_auto(GStrv) command = g_strv_builder_end(builder);
    g_spawn_sync(NULL, command, NULL, G_SPAWN_STDERR_TO_DEV_NULL, NULL, NULL, &output, NULL, NULL,
                 NULL);
    aj_tree_remove(AT_FDCWD, empty);
    if (output == NULL)
        return find_urls("");

    const char *warning = aj_text_after_key(output, "warning: ");
    if (warning != NULL && with_settings)
        aj_say("warning: %.*s", (int)strcspn(warning, "\n"), warning);
    return find_urls(output);
}
