#include "compiler/generation/folder/whisper_prompt.h"

#include <algorithm>
#include <cctype>

#include "compiler/error.h"

namespace rlx::compiler {
namespace {

constexpr int64_t kDetected = -1;

/// Fine-tuned models often give their language by its English name, which no file of theirs
/// explains.
constexpr std::string_view kLanguageCodes =
    ",afrikaans=af,albanian=sq,amharic=am,arabic=ar,armenian=hy,assamese=as,azerbaijani=az,"
    "bashkir=ba,basque=eu,belarusian=be,bengali=bn,bosnian=bs,breton=br,bulgarian=bg,burmese=my,"
    "cantonese=yue,castilian=es,catalan=ca,chinese=zh,croatian=hr,czech=cs,danish=da,dutch=nl,"
    "english=en,estonian=et,faroese=fo,finnish=fi,flemish=nl,french=fr,galician=gl,georgian=ka,"
    "german=de,greek=el,gujarati=gu,haitian=ht,haitian creole=ht,hausa=ha,hawaiian=haw,hebrew=he,"
    "hindi=hi,hungarian=hu,icelandic=is,indonesian=id,italian=it,japanese=ja,javanese=jw,"
    "kannada=kn,kazakh=kk,khmer=km,korean=ko,lao=lo,latin=la,latvian=lv,letzeburgesch=lb,"
    "lingala=ln,lithuanian=lt,luxembourgish=lb,macedonian=mk,malagasy=mg,malay=ms,malayalam=ml,"
    "maltese=mt,mandarin=zh,maori=mi,marathi=mr,moldavian=ro,moldovan=ro,mongolian=mn,myanmar=my,"
    "nepali=ne,norwegian=no,nynorsk=nn,occitan=oc,panjabi=pa,pashto=ps,persian=fa,polish=pl,"
    "portuguese=pt,punjabi=pa,pushto=ps,romanian=ro,russian=ru,sanskrit=sa,serbian=sr,shona=sn,"
    "sindhi=sd,sinhala=si,sinhalese=si,slovak=sk,slovenian=sl,somali=so,spanish=es,sundanese=su,"
    "swahili=sw,swedish=sv,tagalog=tl,tajik=tg,tamil=ta,tatar=tt,telugu=te,thai=th,tibetan=bo,"
    "turkish=tr,turkmen=tk,ukrainian=uk,urdu=ur,uzbek=uz,valencian=ca,vietnamese=vi,welsh=cy,"
    "yiddish=yi,yoruba=yo,";

/// "<|de|>" for that, "de" or "German".
std::string tagOf(std::string language) {
  std::ranges::transform(language, language.begin(),
                         [](unsigned char letter) { return std::tolower(letter); });
  if (language.starts_with("<|")) return language;
  const std::string entry = "," + language + "=";
  if (const size_t start = kLanguageCodes.find(entry); start != std::string_view::npos) {
    const std::string_view rest = kLanguageCodes.substr(start + entry.size());
    language = rest.substr(0, rest.find(','));
  }
  return "<|" + language + "|>";
}

int64_t lookUp(const Configuration& configuration, std::string_view key, std::string_view table,
               const std::string& name) {
  const std::map<std::string, int64_t> tokens = configuration.table(table);
  const auto found = tokens.find(name);
  if (found == tokens.end()) {
    configuration.refuse(key, text("needs {:?}, which \"{}\" lacks", name, table));
  }
  return found->second;
}

/// What follows the start token. Only the language may be left open.
Tokens forcedTokens(const Configuration& configuration) {
  constexpr std::string_view kKey = "forced_decoder_ids";
  Tokens tokens;
  int64_t position = 0;
  for (const Configuration::Row& pair : configuration.rows(kKey)) {
    if (pair.size() != 2 || pair[0] != ++position) {
      configuration.refuse(kKey, "must be pairs of a position, from 1 on, and a token");
    }
    if (pair[1] || position == 1) tokens.push_back(pair[1].value_or(kDetected));
  }
  return tokens;
}

Tokens languageAndTask(const Configuration& generation, const Configuration& model) {
  const std::optional<std::string> language = generation.word("language");
  const std::optional<std::string> task = generation.word("task");
  if (!language && !task) {
    const Tokens forced = forcedTokens(generation.orElse(model));
    return forced.empty() ? Tokens{kDetected} : forced;
  }
  Tokens tokens = {language ? lookUp(generation, "language", "lang_to_id", tagOf(*language))
                            : kDetected};
  if (task || generation.has("task_to_id")) {
    tokens.push_back(
        lookUp(generation, task ? "task" : "language", "task_to_id", task.value_or("transcribe")));
  }
  return tokens;
}

}  // namespace

void completeWhisperPrompt(const Configuration& generation, const Configuration& model,
                           GenerationSettings& settings) {
  Tokens& prompt = settings.defaults.decoderPrompt;
  Tokens& languages = settings.rules.languages;
  for (const auto& [tag, token] : generation.table("lang_to_id")) languages.push_back(token);
  std::ranges::sort(languages);
  for (const int64_t token : languageAndTask(generation, model)) {
    // A model for English alone has no languages to choose from.
    if (token != kDetected || !languages.empty()) prompt.push_back(token);
  }
  const std::optional<int64_t> noTimestamps = generation.integer("no_timestamps_token_id");
  if (noTimestamps && prompt.back() != noTimestamps) prompt.push_back(*noTimestamps);
}

}  // namespace rlx::compiler
