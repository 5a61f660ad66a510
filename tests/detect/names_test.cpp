#include "detect/names.h"

#include "helpers/models.h"
#include "helpers/properties.h"
#include "support/files.h"
#include "support/text.h"

namespace graft::test {
namespace {

using detect::Names;

Names fromFile(const char* name, std::string_view bytes, int64_t classes = 0) {
  const TemporaryFolder folder;
  writeBytes(folder.path() / name, bytes);
  return detect::readNames((folder.path() / name).string(), classes);
}

RC_GTEST_PROP(Names, AnyTextSurvivesTheStoredForm, (Names names)) {
  for (std::string& name : names) {
    name += "'\"\\"[name.size() % 3];
    name = toUtf8(decodeUtf8(name));
  }
  RC_ASSERT(detect::parseNames(detect::formatNames(names)) == names);
}

TEST(Names, ComeInEveryUsualForm) {
  const Names expected = {"cat", "hot dog", "é"};
  for (const auto& [file, text] : std::initializer_list<std::pair<const char*, std::string_view>>{
           {"a.txt", "cat\nhot dog\né"},
           {"a.names",
            "\xEF\xBB\xBF"
            "cat \r\n hot dog\r\né\r\n\r\n"},
           {"mac.txt", "cat\rhot dog\ré\r"},
           {"utf16.txt",
            {"\xFF\xFE"
             "c\0a\0t\0\n\0h\0o\0t\0 \0d\0o\0g\0\n\0\xE9\0",
             28}},
           {"a.csv", "cat, hot dog, é\n"},
           {"data.yaml", "nc: 3\nnames:\n  2: é\n  0: cat  # comment\n  1: hot dog\n"},
           {"data.YML", "train: x\nnames: ['cat', \"hot dog\", é]\n"},
           {"list.json", R"(["cat", "hot dog", "\u00e9"])"},
           {"map.json", R"({"1": "hot dog", "0": "cat", "2": "é"})"},
           {"keyed.json", R"({"nc": 3, "names": ["cat", "hot dog", "é"]})"},
           {"blank.txt", "\ncat\n\nhot dog\r\n\r\né\n\n"},
           {"quoted.txt", "\"cat\",\n'hot dog',\n\"é\"\n"},
           {"numbered.txt", "0 cat\n1: hot dog\n2\té\n"},
           {"inference.yml", "Global:\n  model_name: x\nlabel_list:\n- cat\n- hot dog\n- é\n"},
           {"paddlex.yml",
            "PostProcess:\n  Topk:\n    topk: 5\n    label_list: [cat, hot dog, é]\n"},
           {"inverse.json", R"({"é": 2, "cat": 0, "hot dog": 1})"},
           {"config.json", R"({"id2label": {"0": "cat", "1": "hot dog", "2": "é"}, "size": 3})"},
           {"coco.json", R"({"images": [{"id": 1}], "annotations": [{"id": 7}], "categories": [
               {"id": 90, "name": "é"}, {"id": 1, "name": "cat"}, {"id": 58, "name": "hot dog"}]})"},
           {"mac.yaml", "nc: 3\rnames:\r- cat\r- hot dog\r- é\r"},
           {"python.txt", "{0: 'cat', 1: 'hot dog', 2: '\\xe9'}\n"}}) {
    EXPECT_EQ(fromFile(file, text), expected) << file;
  }
  EXPECT_EQ(detect::readNames("cat, hot dog,é", 3), expected);
  EXPECT_EQ(detect::readNames("['cat', 'hot dog', 'é']", 3), expected);
  EXPECT_EQ(detect::parseNames(R"(["\ud83d\udc08"])"), Names{"🐈"});
}

TEST(Names, StayTextWhateverTheyLookLike) {
  const Names odd = {"no", "007", "1e3", "null", "True"};
  EXPECT_EQ(fromFile("a.yaml", "names: [no, 007, 1e3, null, True]"), odd);
  EXPECT_EQ(fromFile("a.yaml", "names:\n  0: no\n  1: 007\n  2: 1e3\n  3: null\n  4: True\n"), odd);
  EXPECT_EQ(detect::formatNames(detect::readNames("0,1", 2)), "{0: '0', 1: '1'}");
  EXPECT_EQ(fromFile("a.txt", "0\n1\n2\n"), (Names{"0", "1", "2"}));
  EXPECT_EQ(fromFile("a.json", "[10, 20]"), (Names{"10", "20"}));
  EXPECT_EQ(detect::readNames("\"tench, Tinca\",猫,it's", 3),
            (Names{"tench, Tinca", "猫", "it's"}));
}

TEST(Names, ACommaInTheOnlyNameOfAOneClassModelStays) {
  EXPECT_EQ(fromFile("a.txt", "tench, Tinca tinca\n", 1), Names{"tench, Tinca tinca"});
}

TEST(Names, WhatWouldShiftOrGarbleThemIsRefused) {
  EXPECT_THAT([] { fromFile("a.txt", "cat\n\ndog\n", 3); }, failsWith("line 2 is empty"));
  EXPECT_THAT([] { fromFile("a.txt", "caf\xE9\n"); }, failsWith("not UTF-8"));
  EXPECT_THAT([] { fromFile("a.txt", "\n"); }, failsWith("there are none"));
  EXPECT_THAT([] { fromFile("a.yaml", "names: {0: cat, 2: dog}"); },
              failsWith("the class 1 has no name"));
  EXPECT_THAT([] { fromFile("a.yaml", "nc: 2\npath: x"); }, failsWith("no list of `names`"));
  EXPECT_THAT([] { fromFile("a.json", "[\"cat\", \"dog"); }, failsWith("does not end"));
  EXPECT_THAT([] { detect::readNames("absent.txt", 1); }, failsWith("No such file"));
  EXPECT_THAT([] { detect::readNames("cat,dog", 3); }, failsWith("2 names, from 'cat' to 'dog'"));
}

}  // namespace
}  // namespace graft::test
