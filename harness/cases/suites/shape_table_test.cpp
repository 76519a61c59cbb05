#include "harness/cases/suites/shape_table.h"

#include <gmock/gmock.h>
#include <unistd.h>

#include "support/files/csv.h"
#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

std::vector<Settings> table_from(const std::string& text) {
  const std::filesystem::path path = testing::TempDir() + fmt::format("table-{}.csv", getpid());
  write_files({{path, text}});
  std::vector<Settings> rows = read_shape_table(path).rows;
  std::filesystem::remove(path);
  return rows;
}

TEST(ShapeTable, ReadsWhatSpreadsheetsSave) {
  const std::vector<Settings> expected = {{{"cols", "768"}, {"eps", "1e-5"}}};
  using namespace std::string_literals;
  for (const std::string& text : {
           "cols,eps\n768,1e-5"s,
           "model,cols,eps\n\"5\"\" wafer\", \"768\" ,1e-5"s,
           "model,cols,eps\nA,768,1e-5\nTotal,768,\n"s,
           "\xEF\xBB\xBF\"COLS\",Eps\r\n768.0,0.00001\r\n,\r\n"s,
           "Our models, 2026\n\neps;note;cols\n1,00E-05;\"a;\nb\";768\n"s,
           "model\tcols\teps\r\t 768 \t1e-5\r"s,
       }) {
    EXPECT_EQ(table_from(text), expected) << text;
  }
}

TEST(ShapeTable, NamesTheLineAndTheCause) {
  using namespace std::string_literals;
  const std::vector<std::pair<std::string, const char*>> mistakes = {
      {"\xFF\xFE"s + "c\0o\0l\0s\0\n\0"s, "if it is UTF-16, save it again as UTF-8"},
      {"model,cols\n5\" wafer,768\n", ":2: a quote is out of place"},
      {"cols\n768\n\"4,096\"\n", ":3: cols: '4,096' may have"},
      {"cols,eps\n768,0.00\n", ":2: eps: '0.00' is not above zero"},
      {"cols,eps\n768,1,5e-5\n", ":2: there are more fields"},
      {"cols,note\n768,\"open\n", ":2: a quote"},
      {"cols,Cols\n1,2\n", "two columns named 'cols'"},
      {"width\n768\n", "no header line has a column named 'cols'"},
      {"cols,op\n768,rmsnorm\n", "did you mean 'rms_norm'"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { table_from(mistake.first); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(mistake.second)));
  }
}

TEST(CsvLine, KeepsTextAsText) {
  EXPECT_EQ(csv_line({"plain", "a,b", "say \"hi\"", "=SUM(A1)", ""}),
            "plain,\"a,b\",\"say \"\"hi\"\"\",'=SUM(A1),\r\n");
}

}  // namespace
}  // namespace normcheck
