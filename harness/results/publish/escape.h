// Names and causes are the users' own, and must stay text in every format.
#pragma once

#include <string>
#include <string_view>

namespace normcheck {

// One line of valid UTF-8. Control characters and stray bytes are spelt as \x1b, and an endless text is cut.
std::string legible(std::string_view text);

// These make the text legible too.
std::string as_markdown(std::string_view text);
std::string as_xml(std::string_view text);

}  // namespace normcheck
