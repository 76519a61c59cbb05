#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <unistd.h>

#include <fstream>

#include "harness/cases/saved/file_formats.h"
#include "harness/cases/saved/recognize.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

class Readers : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    std::filesystem::create_directories(path.parent_path());
    write_tensors(path, sample);
  }
  void TearDown() override { std::filesystem::remove_all(path.parent_path()); }

  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / fmt::format("readers-{}/file{}", getpid(), GetParam());
  const TensorFile sample = {{{"eps", "f64", {}, std::string(8, '\0')},
                              {"gamma", "bf16", {3}, "abcdef"},
                              {"x", "f32", {2, 3}, "0123456789abcdefghijklmn"},
                              {"y", "f16", {0, 3}, ""}}};
};

TEST_P(Readers, ReadWhatWasWritten) {
  TensorFile file = read_tensors(path);
  ASSERT_EQ(file.tensors.size(), sample.tensors.size());
  for (const SavedTensor& written : sample.tensors) {
    const SavedTensor& read = require_named(file.tensors, "tensor", written.name);
    EXPECT_EQ(read.text(), written.text());
    EXPECT_EQ(read.bytes, written.bytes);
  }
}

void damage(std::string& bytes) {
  const std::vector<std::string> words = {
      "-1", "0", "9",     "99999999999",      "18446744073709551615", "1e99", "[", "{}", "null", "\"", "'",
      ",",  ">", "True ", "\xFF\xFF\xFF\xFF", std::string(4, '\0')};
  const auto below = [](size_t end) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, end)); };
  const size_t place = below(bytes.size() + 1);
  const std::string& word = words[below(words.size())];
  switch (below(6)) {
    case 0: bytes.resize(place); break;
    case 1: bytes.insert(place, word); break;
    case 2: bytes.erase(place, below(9)); break;
    case 3: bytes.replace(place, word.size(), word); break;
    default: bytes.replace(place, 1, 1, static_cast<char>(below(256)));
  }
}

// Under the sanitizers this also finds stray reads, and allocations that a header has talked us into.
TEST_P(Readers, RefuseDamageOrGiveWholeTensors) {
  BinaryFile original(path);
  const std::string whole = original.read(0, original.size());
  EXPECT_TRUE(rc::check([&] {
    for (int loaded = 0; loaded < 10; ++loaded) {
      std::string bytes = whole;
      for (int count = loaded % 3; count >= 0; --count) damage(bytes);
      std::ofstream(path, std::ios::binary) << bytes;
      try {
        TensorFile file = read_tensors(path);
        for (const SavedTensor& tensor : file.tensors) {
          const int width = element_bytes(tensor.type);
          RC_ASSERT(width == 0 || tensor.bytes.size() == static_cast<size_t>(tensor.elements() * width));
        }
        recognize(find_operator("rms_norm"), file, {});
      } catch (const InputError&) {
        continue;
      }
    }
  }));
}

INSTANTIATE_TEST_SUITE_P(EachFormat, Readers, testing::ValuesIn(tensor_file_endings()));

}  // namespace
}  // namespace normcheck
