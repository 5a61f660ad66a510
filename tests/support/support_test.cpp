#include <bit>
#include <cmath>

#include "helpers/models.h"
#include "helpers/properties.h"
#include "support/files.h"
#include "support/numpy_files.h"
#include "support/tensor.h"
#include "support/text.h"
#include "support/worker_pool.h"

namespace graft::test {
namespace {

namespace fs = std::filesystem;

TEST(Half, AgreesWithTheCompilerOnEveryValueAndEveryTie) {
  for (uint32_t bits = 0; bits <= 0xFFFF; ++bits) {
    const auto narrow = static_cast<uint16_t>(bits);
    const auto expected = static_cast<float>(std::bit_cast<_Float16>(narrow));
    const auto wide = static_cast<float>(std::bit_cast<Half>(narrow));
    if (std::isnan(expected)) {
      ASSERT_TRUE(std::isnan(wide) && std::isnan(static_cast<float>(Half(expected))));
      continue;
    }
    ASSERT_EQ(std::bit_cast<uint32_t>(wide), std::bit_cast<uint32_t>(expected));
    const auto next =
        static_cast<float>(std::bit_cast<_Float16>(static_cast<uint16_t>(narrow + 1)));
    const float tie = std::isfinite(next) ? (wide + next) / 2 : std::copysign(65520.0F, wide);
    for (const float value : {wide, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)}) {
      ASSERT_EQ(Half(value).bits, std::bit_cast<uint16_t>(static_cast<_Float16>(value))) << value;
    }
  }
}

TEST(AtomicFile, LeavesTheOldFileUntilItCommits) {
  const TemporaryFolder folder;
  const fs::path path = folder.path() / "file";
  writeBytes(path, "old");
  AtomicFile(path).write("abandoned");
  EXPECT_EQ(readBytes(path), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);

  fs::permissions(path, fs::perms::owner_read | fs::perms::owner_write);
  AtomicFile file(path);
  file.write("new");
  EXPECT_EQ(readBytes(path), "old");
  file.commit();
  EXPECT_EQ(readBytes(path), "new");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST(AtomicFile, WritesThroughALinkAndRefusesAFolder) {
  const TemporaryFolder folder;
  writeBytes(folder.path() / "target", "old");
  fs::create_symlink("target", folder.path() / "link");
  AtomicFile file(folder.path() / "link");
  file.write("new");
  file.commit();
  EXPECT_EQ(readBytes(folder.path() / "target"), "new");
  EXPECT_THAT([&] { AtomicFile{folder.path()}; }, failsWith("it is a folder"));
}

TEST(Tensor, CastsRoundAndSaturate) {
  const Tensor bytes = Tensor::of<float>({4}, {-3, 1.6F, 300, NAN}).cast(ElementType::kUint8);
  EXPECT_THAT(bytes.values<uint8_t>(), testing::ElementsAre(0, 2, 255, 0));
}

TEST(Tensor, RefusesAbsurdSizes) {
  EXPECT_THAT([] { Tensor(ElementType::kFloat, {1 << 20, 1 << 20}); },
              failsWith("above the limit"));
  EXPECT_THAT([] { Tensor(ElementType::kFloat, {INT64_MAX, 2}); }, failsWith("no tensor can have"));
}

TEST(Text, DecodesAndEncodesUtf8) {
  EXPECT_EQ(decodeUtf8("aé猫🐈"), U"aé猫🐈");
  EXPECT_EQ(toUtf8(U"aé猫🐈"), "aé猫🐈");
  EXPECT_EQ(decodeUtf8("\xC0\x80z\xE7\x8C"), U"\uFFFD\uFFFDz\uFFFD\uFFFD");
}

RC_GTEST_PROP(NumpyFiles, DamageGivesAnErrorOrAnArrayThatFitsTheFile, ()) {
  const std::string header = "{'descr': '<f4', 'fortran_order': True, 'shape': (2, 3), }\n";
  const std::string bytes = std::string("\x93NUMPY\x01\x00", 8) + static_cast<char>(header.size()) +
                            '\0' + header + std::string(24, '\0');
  const TemporaryFolder folder;
  writeBytes(folder.path() / "a.npy", damaged(bytes));
  try {
    RC_ASSERT(readNumpyFile(folder.path() / "a.npy").at(0).tensor.bytes().size() <= bytes.size());
  } catch (const Error& error) {
    RC_ASSERT(error.message().find("a.npy") != std::string::npos);
  }
}

TEST(WorkerPool, ReturnsResultsAndExceptions) {
  WorkerPool pool(3);
  std::vector<std::future<int>> squares;
  squares.reserve(50);
  for (int i = 0; i < 50; ++i) squares.push_back(pool.submit([i] { return i * i; }));
  for (int i = 0; i < 50; ++i) EXPECT_EQ(squares[i].get(), i * i);
  EXPECT_THAT([&] { pool.submit([] { throw Error("lost"); }).get(); }, failsWith("lost"));
}

}  // namespace
}  // namespace graft::test
