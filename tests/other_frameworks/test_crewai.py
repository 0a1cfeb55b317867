import pytest
from crewai.tools import BaseTool
from crewai.tools import tool as crew_tool
from pydantic import BaseModel, Field

from sidecall import InvalidArgumentsError, ToolFailedError


class Query(BaseModel):
    text: str = Field(min_length=2, description="What to find.")
    limit: int = 5


class SearchTool(BaseTool):
    name: str = "Web Search"
    description: str = "Searches the web."
    args_schema: type[BaseModel] = Query

    def _run(self, text, limit):
        return f"{limit} pages about {text}"


@crew_tool("Add")
async def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


class OnceTool(BaseTool):
    name: str = "once"
    description: str = "Works once."

    def _run(self) -> str:
        return "done"


def test_tools_keep_their_name_description_schema_and_limit(serve):
    executor = serve(SearchTool, add, OnceTool(max_usage_count=1), workers=1)
    spec = executor.registry["Web Search"]
    assert (spec.description, spec.args_model) == ("Searches the web.", Query)
    assert executor.call("Web Search", {"text": "ink"}) == "5 pages about ink"
    assert executor.call("Add", {"a": 1, "b": "2"}) == 3
    with pytest.raises(InvalidArgumentsError, match="Did you mean 'limit'"):
        executor.call("Web Search", {"text": "ink", "limt": 1})
    assert executor.call("once") == "done"
    with pytest.raises(ToolFailedError, match="usage limit"):
        executor.call("once")


def test_a_file_serves_its_classes_and_decorated_functions(load):
    executor = load('''
        from crewai.tools import BaseTool, tool

        class StockTool(BaseTool):
            name: str = "stock"
            description: str = "Counts."

            def _run(self, item: str) -> int:
                return 12

        class ShopTools:
            @tool("Price List")
            def prices() -> list:
                """Lists prices."""
                return [3]
    ''')
    assert [spec.name for spec in executor.registry] == ["stock", "Price List"]
    assert (executor.call("stock", {"item": "pen"}), executor.call("Price List")) == (12, [3])
