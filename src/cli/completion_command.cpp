// Scripts for shell completion, made from the parser's own tables.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "cli/commands.h"

namespace graft::cli {
namespace {

std::vector<const CLI::App*> commandsOf(const CLI::App& app) {
  return app.get_subcommands([](const CLI::App*) { return true; });
}

std::vector<std::string> spellingsOf(const CLI::Option& option) {
  std::vector<std::string> names;
  for (const std::string& name : option.get_snames()) names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) names.push_back("--" + name);
  return names;
}

// With spaces between them; empty if any value will do.
std::string choicesOf(const CLI::Option& option) {
  std::string type = option.get_type_name();
  if (type.find('|') == std::string::npos) return "";
  std::ranges::replace(type, '|', ' ');
  return type;
}

bool takesPath(const CLI::Option& option) {
  const std::string type = option.get_type_name();
  return type.find("FILE") != std::string::npos || type == "PATH" || type == "DIR";
}

bool takesValue(const CLI::Option& option) { return option.get_items_expected_max() > 0; }

// Where it offers no words, the shell completes file names.
std::string forBash(const CLI::App& app) {
  std::vector<std::string> names;
  std::string cases;
  for (const CLI::App* command : commandsOf(app)) {
    const std::string& name = command->get_name();
    names.push_back(name);
    std::vector<std::string> flags;
    std::string last;
    for (const CLI::Option* option : command->get_options()) {
      const std::string choices = choicesOf(*option);
      if (option->get_positional() && !choices.empty()) {
        last = fmt::format("    {},*) words='{}' ;;\n", name, choices);
      }
      for (const std::string& flag : spellingsOf(*option)) {
        flags.push_back(flag);
        if (!takesValue(*option)) continue;
        cases += fmt::format("    {},{},*) words='{}' ;;\n", name, flag, choices);
      }
    }
    cases += fmt::format("    {},*,-) words='{}' ;;\n{}", name, fmt::join(flags, " "), last);
  }
  return fmt::format(R"sh(_graft() {{
  local now=${{COMP_WORDS[COMP_CWORD]}} before=${{COMP_WORDS[COMP_CWORD-1]}} words=
  case "${{COMP_WORDS[1]}},$before,${{now:0:1}}" in
{}  esac
  if ((COMP_CWORD == 1)); then words='{} --help --version'; fi
  COMPREPLY=($(compgen -W "$words" -- "$now"))
}}
complete -o default -F _graft graft)sh",
                     cases, fmt::join(names, " "));
}

std::string forFish(const CLI::App& app) {
  const auto quoted = [](std::string_view text) {
    std::string result = "'";
    for (const char c : text) {
      result += c == '\'' || c == '\\' ? std::string{'\\', c} : std::string{c};
    }
    return result + "'";
  };
  std::string script = "complete -c graft -n __fish_use_subcommand -f -l help -l version";
  for (const CLI::App* command : commandsOf(app)) {
    script += fmt::format("\ncomplete -c graft -n __fish_use_subcommand -f -a {} -d {}",
                          command->get_name(), quoted(command->get_description()));
    for (const CLI::Option* option : command->get_options()) {
      const std::string choices = choicesOf(*option);
      if (option->get_positional() && choices.empty()) continue;
      script += "\ncomplete -c graft -n '__fish_seen_subcommand_from " + command->get_name() + "'";
      for (const std::string& name : option->get_snames()) script += " -s " + name;
      for (const std::string& name : option->get_lnames()) script += " -l " + name;
      if (takesValue(*option)) script += takesPath(*option) ? " -r" : " -x";
      if (!choices.empty()) script += " -a " + quoted(choices);
      script += " -d " + quoted(option->get_description());
    }
  }
  return script;
}

std::string scriptFor(const std::string& shell, const CLI::App& app) {
  if (shell == "bash") return forBash(app);
  if (shell == "zsh") return "autoload -U +X bashcompinit && bashcompinit\n" + forBash(app);
  if (shell == "fish") return forFish(app);
  throw Error(fmt::format("there is no completion for '{}'", shell)).expected("bash, zsh or fish");
}

}  // namespace

Action addCompletion(CLI::App& command) {
  const auto shell = std::make_shared<std::string>();
  command.description("Print a script with which a shell completes commands and options");
  command.footer(
      "Example:\n  graft completion bash > ~/.local/share/bash-completion/completions/graft");
  command.add_option("shell", *shell, "The shell")->required()->type_name("bash|zsh|fish");
  return [shell, app = command.get_parent()](const Common& common) {
    const std::string script = scriptFor(*shell, *app);
    return printReport(common, {{"script", script}}, [&] { printVerbatim(script); });
  };
}

}  // namespace graft::cli
